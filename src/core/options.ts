import { invalid, quote } from "./names.js";

/** An option that a call would ignore is refused by name. One that is `undefined` counts as left out. */
export function checkOptions<T extends object>(
  call: string,
  options: T | undefined,
  known: readonly (keyof T & string)[],
): void {
  if (options === undefined) return;
  const takes = (): string => `It takes: ${known.join(", ") || "none"}.`;
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw invalid(`The options of ${call} must be an object. ${takes()}`);
  }
  const given = Object.keys(options) as (keyof T & string)[];
  const unknown = given.find((key) => options[key] !== undefined && !known.includes(key));
  if (unknown !== undefined) throw invalid(`${call} has no option ${quote(unknown)}. ${takes()}`);
}

/** Never one of each: a development broker beside a production database would swallow its hints. */
export function checkBothOrNeither(mongoUrl: string | undefined, amqpUrl: string | undefined): void {
  if (!mongoUrl === !amqpUrl) return;
  const [set, unset] = mongoUrl ? ["MONGO", "AMQP"] : ["AMQP", "MONGO"];
  throw invalid(
    `KINROUTE_${set}_URL is set but KINROUTE_${unset}_URL is not. Set both, or neither for local services.`,
  );
}
