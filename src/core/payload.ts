import { types } from "node:util";
import { KinrouteError, toFailure } from "./errors.js";
import { PAYLOAD_BYTES } from "./limits.js";
import type { Payload } from "./model.js";
import { quote } from "./names.js";

/** Names a value that JSON cannot carry. It sees the value after its `toJSON`; `holder[key]` is the one before. */
type Rule = (value: unknown, holder: Record<string, unknown>, key: string) => string | false;

function nameOf(value: object): string {
  const name = value.constructor?.name || Object.prototype.toString.call(value).slice("[object ".length, -1);
  return `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
}

/** What no history holds. */
const unwritable: Rule = (value) => {
  if (typeof value === "number") return !Number.isFinite(value) && String(value);
  if (value instanceof Map || value instanceof Set || value instanceof Promise) return nameOf(value);
  return ["function", "symbol", "bigint"].includes(typeof value) && `a ${typeof value}`;
};

const distorted: Rule = (value, holder, key) => {
  if (typeof value !== "object") return unwritable(value, holder, key);
  if (value === null) return types.isDate(holder[key]) && "an invalid Date";
  if (Array.isArray(value)) return false;
  if ("type" in value && value.type === "Buffer" && Buffer.isBuffer(holder[key])) return "a Buffer";
  const prototype = Object.getPrototypeOf(value);
  if (prototype === null || prototype === Object.prototype) return false;
  const opaque = value instanceof Error || value instanceof RegExp || ArrayBuffer.isView(value) || isHidden(value);
  return opaque ? nameOf(value) : unwritable(value, holder, key);
};

/** Whether an instance keeps its state where JSON cannot see it: in the engine, or in private fields. */
function isHidden(instance: object): boolean {
  if (Symbol.toStringTag in instance && (Symbol.iterator in instance || Symbol.asyncIterator in instance)) return true;
  if (Object.keys(instance).length > 0) return false;
  // The last prototype is `Object.prototype`, of this realm or another.
  for (let type = Object.getPrototypeOf(instance); Object.getPrototypeOf(type); type = Object.getPrototypeOf(type)) {
    if (Reflect.ownKeys(type).some((member) => member !== "constructor")) return true;
  }
  return false;
}

/** As `JSON.stringify`, but stops at what the rule names, and gives up with `null` once the text must be too long. */
function stringify(root: unknown, rule: Rule): Payload | null {
  const path: { holder: object; key: string }[] = [];
  let values = 0;
  try {
    return JSON.stringify(root, function (key, value) {
      while (path.length > 0 && path.at(-1)?.holder !== this) path.pop();
      const lossy = rule(value, this, key);
      if (lossy) throw new Error(`${path.length === 0 ? "it" : quote(spell(path, key))} is ${lossy}`);
      if ((value !== undefined || Array.isArray(this)) && ++values > PAYLOAD_BYTES) throw new RangeError();
      if (typeof value === "object" && value !== null) path.push({ holder: value, key });
      return value;
    });
  } catch (error) {
    if (values > PAYLOAD_BYTES) return null;
    throw error;
  }
}

/** As in `order.lines[2].total`. */
function spell(path: { holder: object; key: string }[], last: string): string {
  const parts = path.map(({ holder }, depth) => {
    const key = path[depth + 1]?.key ?? last;
    return Array.isArray(holder) ? `[${key}]` : depth === 0 ? key : `.${key}`;
  });
  return parts.join("");
}

/** `lenient` is for replaying a call that was recorded before distorted values were refused. */
export function encodePayload(
  what: string,
  value: unknown,
  { lenient = false, limit = { bytes: PAYLOAD_BYTES, words: "1 MiB" } } = {},
): Payload {
  let text: Payload | null;
  try {
    text = stringify(value, lenient ? unwritable : distorted);
  } catch (error) {
    throw new KinrouteError("payload_not_json", `The ${what} is not JSON: ${toFailure(error).message.split("\n")[0]}.`);
  }
  const bytes = Buffer.byteLength(text ?? "");
  if (text === null || bytes > limit.bytes) {
    const size = text === null ? "" : ` ${bytes} bytes of JSON,`;
    const message = `The ${what} is${size} over the limit of ${limit.words}. Store it elsewhere and pass its key.`;
    throw new KinrouteError("payload_too_large", message);
  }
  return text;
}

export function decodePayload(payload: Payload): unknown {
  return payload === undefined ? undefined : JSON.parse(payload);
}
