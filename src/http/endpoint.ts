// What a row of the endpoint table is. The same row checks a request, answers it and describes it in the OpenAPI document.
import { z } from "zod";
import type { App } from "../app/app.js";
import type { Caller, Checked, EndpointLine, Shape } from "../ops/command.js";
import { checkFields } from "../ops/fields.js";
import type { Ops } from "../ops/ops.js";
import type { Calls } from "./calls.js";
import type { Reason } from "./refusals.js";

/** What an endpoint has at hand to answer one request. */
export interface Exchange {
  app: App;
  /** Audited under the client's address. */
  ops: Ops;
  calls: Calls;
  /** Only for a command. */
  caller?: Caller;
  /** The request's header. */
  traceparent?: string;
  /** Makes the answer a 201. */
  created(): void;
}

interface Description {
  /** The OpenAPI operation id. */
  id: string;
  summary: string;
  /** Made by `view`. */
  reply: z.ZodType;
  creates?: boolean;
  /** It is an operator's command, so it can be followed and interrupted. */
  command?: boolean;
  /** Beyond those that any endpoint can give. */
  refusals?: Reason[];
}

export interface Endpoint extends Description {
  method: string;
  /** With `{name}` for a parameter. */
  path: string;
  params: z.ZodObject;
  query: z.ZodObject;
  body: z.ZodObject;
  /** Throws at once if the request is wrong. What it gives then makes a view or a refusal. */
  accept(request: { params: unknown; query: unknown; body: unknown }): (exchange: Exchange) => Promise<unknown>;
}

type None = Record<never, never>;

export function endpoint<P extends Shape = None, Q extends Shape = None, B extends Shape = None>(
  line: EndpointLine,
  spec: Description & { params?: P; query?: Q; body?: B },
  handle: (fields: Checked<P> & Checked<Q> & Checked<B>, exchange: Exchange) => Promise<unknown>,
): Endpoint {
  const [method, path] = line.split(" ") as [string, string];
  // Strict even where there are no fields: a `?dry_run=true` that was ignored would act for real.
  const params = z.strictObject(spec.params ?? {});
  const query = z.strictObject(spec.query ?? {});
  const body = z.strictObject(spec.body ?? {});
  return {
    ...spec,
    method,
    path,
    params,
    query,
    body,
    accept(request) {
      const fields = {
        ...checkFields(params, request.params, "The path"),
        ...checkFields(query, request.query, "The query"),
        ...checkFields(body, request.body ?? {}, "The body"),
      };
      return (exchange) => handle(fields as Parameters<typeof handle>[0], exchange);
    },
  };
}

/** `null` means absent, since that is how many languages write a field that they leave out. */
export function optional<T>(schema: z.ZodType<T>, description?: string): z.ZodType<T | undefined> {
  const field = schema.nullish().transform((value) => value ?? undefined);
  return description ? field.describe(description) : field;
}
