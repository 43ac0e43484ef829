// How names in TypeScript are spelt on the wire and on the command line.
import type { Command } from "./command.js";

const WIRE_FIELDS: Record<string, string> = {
  queue: "task_queue",
  family: "compatibility",
  current: "current_compatibility",
  id: "workflow_id",
};
const FLAGS: Record<string, string> = {
  buildId: "build",
  taskId: "task",
  runId: "run",
  workflowId: "id",
  scheduleId: "id",
  definitions: "module",
  tags: "tag",
  ids: "ids-from",
};
/** Users' own data, whose keys and strings are left as they are. */
const VERBATIM = new Set(["input", "result", "tags", "checkpoint", "lastCheckpoint", "last_checkpoint"]);

export function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** An input field in a query or a body. */
export function wireName(field: string): string {
  return WIRE_FIELDS[field] ?? snakeCase(field);
}

/** An input field as a flag, without its dashes, or as an argument. */
export function flagName(field: string): string {
  return FLAGS[field] ?? snakeCase(field).replaceAll("_", "-");
}

/** A command's endpoint, with the name of the path parameter for each field that travels as one. */
export function endpointOf({ endpoint, args = [] }: Command): {
  method: string;
  path: string;
  inPath: Map<string, string>;
} {
  const [method = "", path = ""] = endpoint?.[0].split(" ") ?? [];
  const parameters = path.match(/(?<=\{)\w+/g) ?? [];
  return { method, path, inPath: new Map(parameters.map((parameter, at) => [args[at] as string, parameter])) };
}

/** An answer in snake_case, with ISO 8601 times. */
export function toWire(value: unknown): unknown {
  if (value instanceof Date) return value.toISOString();
  if (Array.isArray(value)) return value.map(toWire);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [snakeCase(key), VERBATIM.has(key) ? field : toWire(field)]),
  );
}

/** Undoes `toWire`. A time is known by its name: `at`, or one that ends in `_at`. */
export function fromWire(value: unknown, name = ""): unknown {
  if (VERBATIM.has(name)) return value;
  if (typeof value === "string" && /(^|_)at$/.test(name)) return new Date(value);
  if (Array.isArray(value)) return value.map((item) => fromWire(item, name));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [
      key.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase()),
      fromWire(field, key),
    ]),
  );
}
