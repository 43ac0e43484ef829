// A command's arguments and flags, made from its declaration, and read back into its fields.
import { Argument, InvalidArgumentError, Option, type Command as Parser } from "commander";
import { z } from "zod";
import { invalid } from "../core/names.js";
import type { Command } from "../ops/command.js";
import { flagName } from "../ops/spelling.js";
import { INPUT_FLAG } from "./input.js";
import { type Globals, isSetting, setting, settingOption } from "./settings.js";

export type Flags = Globals & Record<string, unknown>;

/** What help calls a flag's value, where the flag's own last word does not say. */
const VALUES: Record<string, string> = {
  from: "family",
  to: "family",
  on: "build",
  timeout: "duration",
  delay: "duration",
  for: "duration",
  catchUp: "duration",
  bake: "duration",
  steps: "percents",
  since: "time",
  until: "time",
  error: "text",
};

/** Reads a flag's number. Its range is checked by whatever takes it. */
export function number(text: string): number {
  if (!/^\d+(\.\d+)?$/.test(text.trim())) throw new InvalidArgumentError("Write a number, like 10.");
  return Number(text);
}

export function port(text: string): number {
  if (!/^\d+$/.test(text.trim()) || Number(text) > 65_535) throw new InvalidArgumentError("A port is from 0 to 65535.");
  return Number(text);
}

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const flagFields = ({ input, args = [] }: Command): string[] =>
  Object.keys(input).filter((field) => !args.includes(field));
const isRequired = (schema: z.ZodType | undefined): boolean =>
  schema !== undefined && !(schema instanceof z.ZodOptional);
const attribute = (field: string): string => new Option(`--${flagName(field)}`).attributeName();

function optionFor(field: string, schema: z.ZodType): Option {
  if (field === "input") return new Option(...INPUT_FLAG);
  const flag = flagName(field);
  const { description } = schema;
  if (field === "ids") return new Option(`--${flag} <file>`, `${description}, one on a line; - is standard input`);
  if (field === "tags") return new Option(`--${flag} <key=value>`, `${description}; repeat it`).argParser(collect);
  const type = schema instanceof z.ZodOptional ? schema.unwrap() : schema;
  if (type instanceof z.ZodBoolean) return new Option(`--${flag}`, description);
  if (type instanceof z.ZodPipe && type.out instanceof z.ZodEnum) {
    return new Option(`--${flag} <${flag}>`, `${description}: ${type.out.options.join(", ")}`);
  }
  if (!(type instanceof z.ZodNumber))
    return new Option(`--${flag} <${VALUES[field] ?? flag.split("-").at(-1)}>`, description);
  const read = field === "percent" ? (text: string): number => number(text.replace(/%\s*$/, "")) : number;
  return new Option(`--${flag} <n>`, description).argParser(read);
}

/** The parser gets what any form takes, and insists only on what all of them need. */
export function addFields(parser: Parser, forms: Command[]): void {
  const longest = forms.reduce((a, b) => ((b.args?.length ?? 0) > (a.args?.length ?? 0) ? b : a));
  for (const [at, field] of (longest.args ?? []).entries()) {
    const argument = new Argument(flagName(field), longest.input[field]?.description);
    parser.addArgument(forms.every(({ args }) => args?.[at]) ? argument : argument.argOptional());
  }
  const schemas = new Map(
    forms.flatMap((form) => flagFields(form).map((field) => [field, form.input[field] as z.ZodType])),
  );
  for (const [field, schema] of schemas) {
    // `--build-id` is another spelling of `--build`, and any other setting is the field itself.
    if (isSetting(field)) parser.addOption(settingOption(field).hideHelp(field === "buildId"));
    if (isSetting(field) && field !== "buildId") continue;
    parser.addOption(
      optionFor(field, schema).makeOptionMandatory(forms.every(({ input }) => isRequired(input[field]))),
    );
  }
  if (forms.some((form) => form.watch)) parser.option("--watch", "show it again every 2 s, until Ctrl-C");
}

function flagValue(flags: Flags, field: string): unknown {
  if (field !== "buildId") return isSetting(field) ? setting(flags, field) : flags[attribute(field)];
  if (flags.build !== undefined && flags.buildId !== undefined) throw invalid("Give --build or --build-id, not both.");
  return flags.build ?? flags.buildId;
}

/** The fields of `form`, as they were typed. A flag of another form is refused. */
export function readFields(form: Command, forms: Command[], args: string[], flags: Flags): Record<string, unknown> {
  const stray = forms
    .flatMap(flagFields)
    .find((field) => !(field in form.input) && flagValue(flags, field) !== undefined);
  const missing = flagFields(form).find(
    (field) => isRequired(form.input[field]) && flagValue(flags, field) === undefined,
  );
  const argument = forms
    .flatMap(({ input, args = [] }) => args.map((field) => input[field]?.description ?? field))
    .at(-1);
  if (stray && args.length > 0) throw invalid(`Give ${argument} or --${flagName(stray)}, but not both.`);
  if (stray) throw invalid(`--${flagName(stray)} goes only with ${argument}.`);
  if (missing) throw invalid(`Give ${args.length > 0 ? "" : `${argument}, or `}--${flagName(missing)}.`);
  return Object.fromEntries([
    ...args.map((value, at) => [form.args?.[at], value]),
    ...flagFields(form).map((field) => [field, flagValue(flags, field)]),
  ]);
}

/** How a refusal names a field. */
export function labelFor({ args = [] }: Command): (path: PropertyKey[]) => string {
  return ([field]) =>
    args.includes(field as string)
      ? `The argument <${flagName(String(field))}>`
      : `The flag --${flagName(String(field))}`;
}
