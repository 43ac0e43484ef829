// The parts from which the schemas of answers are made.
import { z } from "zod";

/** The named schemas, which are the components of the OpenAPI document. */
export const VIEWS = z.registry<{ id: string }>();

export function view<S extends z.ZodRawShape>(id: string, shape: S): z.ZodObject<S> {
  const schema = z.object(shape);
  VIEWS.add(schema, { id });
  return schema;
}

export const text = z.string();
export const texts = z.array(text);
export const count = z.int();
export const time = z.date();
export const note = text.optional().describe("Why nothing matched.");
export const nextCursor = text.nullable().describe("null on the last page.");
