import { createRequire } from "node:module";
import { z } from "zod";
import { Health } from "../ops/health.js";
import { VIEWS } from "../ops/schema.js";
import { snakeCase } from "../ops/spelling.js";
import { roleOf } from "./access.js";
import { type Reason, STATUSES } from "./refusals.js";
import type { Route } from "./route.js";
import { STREAM_TYPE } from "./stream.js";

const ANY_ROUTE: Reason[] = ["invalid_argument", "unauthorized", "forbidden", "unavailable"];
const ANY_BODY: Reason[] = ["payload_too_large", "unsupported_media_type"];

const uri = (name: string): string => `#/components/schemas/${name}`;
const json = (schema: object): object => ({ content: { "application/json": { schema } } });

const STREAM = {
  [STREAM_TYPE]: { schema: { description: "On request: lines of call, progress and remarks, then answer or error." } },
};

function reply(description: string, view: z.ZodType, other?: object | false): object {
  return {
    description,
    content: { "application/json": { schema: { $ref: uri(`${VIEWS.get(view)?.id}`) } }, ...other },
  };
}

/** Does to a view's schema what `toWire` does to the view. */
function onTheWire({ zodSchema, jsonSchema }: { zodSchema: unknown; jsonSchema: z.core.JSONSchema.BaseSchema }): void {
  if (zodSchema instanceof z.ZodDate) Object.assign(jsonSchema, { type: "string", format: "date-time" });
  const { properties, required } = jsonSchema;
  jsonSchema.properties =
    properties && Object.fromEntries(Object.entries(properties).map(([key, field]) => [snakeCase(key), field]));
  jsonSchema.required = required?.map(snakeCase);
}

function schemaOf(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  return { ...z.toJSONSchema(schema, { io: "input" }), $schema: undefined };
}

function parameters(where: "path" | "query", fields: z.ZodObject): object[] {
  const { properties = {}, required = [] } = schemaOf(fields);
  return Object.entries(properties).map(([name, schema]) => ({
    name,
    in: where,
    required: required.includes(name),
    schema,
  }));
}

function refusals(reasons: Reason[]): object {
  return Object.fromEntries(
    reasons.map((reason) => {
      const alike = reasons.filter((other) => STATUSES[other] === STATUSES[reason]);
      const schema = schemaOf(z.object({ reason: z.enum(alike), message: z.string() }));
      return [STATUSES[reason], { description: alike.join(", "), ...json(schema) }];
    }),
  );
}

function operation(route: Route): object {
  const role = roleOf(route.path) as string;
  const body = schemaOf(route.body);
  const posted = route.method === "POST";
  return {
    operationId: route.id,
    summary: route.summary,
    tags: [role],
    security: [{ [role]: [] }],
    parameters: [...parameters("path", route.params), ...parameters("query", route.query)],
    requestBody: posted ? { required: body.required !== undefined, ...json(body) } : undefined,
    responses: {
      200: reply(route.creates ? "The run that already had this id." : "Done.", route.reply, route.command && STREAM),
      201: route.creates && reply("Started.", route.reply),
      ...refusals([...ANY_ROUTE, ...(posted ? ANY_BODY : []), ...(route.refusals ?? [])]),
    },
  };
}

/** The routes of `monitoring.ts`, which take no input. */
const MONITORING = {
  "/api/health": {
    get: {
      operationId: "readHealth",
      summary: "Named checks of the services and the fleet.",
      security: [{ operator: [] }],
      responses: {
        200: reply("The status is ok or warning.", Health),
        503: reply("The status is error.", Health),
        ...refusals(["unauthorized", "forbidden"]),
      },
    },
  },
  "/api/ready": {
    get: {
      operationId: "readReadiness",
      summary: "Whether this process can serve.",
      responses: { 200: { description: "Ready." }, 503: { description: "Not ready." } },
    },
  },
  "/metrics": {
    get: {
      operationId: "readMetrics",
      summary: "Prometheus metrics.",
      responses: { 200: { description: "The text format.", content: { "text/plain": {} } } },
    },
  },
};

export function openApiDocument(routes: Route[]): object {
  const paths: Record<string, object> = {};
  for (const route of routes) {
    paths[route.path] = { ...paths[route.path], [route.method.toLowerCase()]: operation(route) };
  }
  // As input, an object may have further fields, which leaves room for later versions to add some.
  const views = z.toJSONSchema(VIEWS, { uri, io: "input", unrepresentable: "any", override: onTheWire });
  const schemas = Object.entries(views.schemas).map(([id, schema]) => [
    id,
    { ...schema, $schema: undefined, $id: undefined },
  ]);
  const bearer = { type: "http", scheme: "bearer" };
  return {
    openapi: "3.1.0",
    info: { title: "Kinroute", version: createRequire(import.meta.url)("../../package.json").version },
    paths: { ...paths, ...MONITORING },
    components: { schemas: Object.fromEntries(schemas), securitySchemes: { operator: bearer, worker: bearer } },
  };
}
