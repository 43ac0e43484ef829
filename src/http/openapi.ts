import { z } from "zod";
import { Health } from "../ops/health.js";
import { VIEWS } from "../ops/schema.js";
import { snakeCase } from "../ops/spelling.js";
import { RELEASE } from "../runtime/release.js";
import { roleOf } from "./access.js";
import type { Endpoint } from "./endpoint.js";
import { type Reason, STATUSES } from "./refusals.js";
import { STREAM_TYPE } from "./stream.js";

const ANY_ENDPOINT: Reason[] = ["invalid_argument", "unauthorized", "forbidden", "unavailable"];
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

function operation(endpoint: Endpoint): object {
  const role = roleOf(endpoint.path) as string;
  const body = schemaOf(endpoint.body);
  const posted = endpoint.method === "POST";
  return {
    operationId: endpoint.id,
    summary: endpoint.summary,
    tags: [role],
    security: [{ [role]: [] }],
    parameters: [...parameters("path", endpoint.params), ...parameters("query", endpoint.query)],
    requestBody: posted ? { required: body.required !== undefined, ...json(body) } : undefined,
    responses: {
      200: reply(
        endpoint.creates ? "The run that already had this id." : "Done.",
        endpoint.reply,
        endpoint.command && STREAM,
      ),
      201: endpoint.creates && reply("Started.", endpoint.reply),
      ...refusals([...ANY_ENDPOINT, ...(posted ? ANY_BODY : []), ...(endpoint.refusals ?? [])]),
    },
  };
}

/** The endpoints of `monitoring.ts`, which take no input. */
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
  "/api/live": {
    get: {
      operationId: "readLiveness",
      summary: "Whether this process is better left running than restarted.",
      responses: { 200: { description: "Live." }, 503: { description: "A restart would help." } },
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

export function openApiDocument(endpoints: Endpoint[]): object {
  const paths: Record<string, object> = {};
  for (const endpoint of endpoints) {
    paths[endpoint.path] = { ...paths[endpoint.path], [endpoint.method.toLowerCase()]: operation(endpoint) };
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
    info: { title: "Kinroute", version: RELEASE },
    paths: { ...paths, ...MONITORING },
    components: { schemas: Object.fromEntries(schemas), securitySchemes: { operator: bearer, worker: bearer } },
  };
}
