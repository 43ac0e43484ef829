import { createReadStream } from "node:fs";
import type { Readable } from "node:stream";
import { KinrouteError, toFailure } from "../core/errors.js";
import { checkId, invalid, quote } from "../core/names.js";
import { JSON_TEXT_BYTES, parseJson } from "../http/json.js";

export const INPUT_FLAG = ["--input <json>", "JSON, @file, or - for standard input"] as const;

export async function readInput(flag: string): Promise<unknown> {
  if (flag !== "-" && !flag.startsWith("@")) return parseInline(flag);
  const what = flag === "-" ? "standard input" : `input file ${quote(flag.slice(1))}`;
  const stream = flag === "-" ? process.stdin : createReadStream(flag.slice(1));
  return parseFile(what, await readText(what, stream, "1 MiB of JSON. Store it elsewhere and pass its key"));
}

/** One id on each line, without the spaces around it. */
export async function readIds(file: string): Promise<string[]> {
  const what = file === "-" ? "standard input" : `ids file ${quote(file)}`;
  const text = await readText(what, file === "-" ? process.stdin : createReadStream(file), "8 MiB. Split it");
  const lines = text.split(/\r\n?|\n/).map((line) => line.trim());
  return lines.flatMap((line, at) => (line === "" ? [] : checkId(`id on line ${at + 1} of the ${what}`, line)));
}

function parseInline(text: string): unknown {
  try {
    return parseJson("input", text);
  } catch (error) {
    // The usual causes: a shell has taken the quotes away, or a file's name lacks its @.
    if (text.includes('"')) throw error;
    throw invalid(`${toFailure(error).message} Write it like --input '{"id": "a"}', or --input @file.`);
  }
}

/** An editor goes to a line, and Node 20 gives only an offset. */
function parseFile(what: string, text: string): unknown {
  if (text.trim() === "") throw invalid(`The ${what} is empty. Leave --input out to pass nothing.`);
  try {
    return parseJson(what, text);
  } catch (error) {
    const line = (_: string, offset: string): string => `on line ${text.slice(0, Number(offset)).split("\n").length}.`;
    throw invalid(toFailure(error).message.replace(/at position (\d+)[^"]*$/, line));
  }
}

async function readText(what: string, stream: Readable, limit: string): Promise<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let text = "";
  let bytes = 0;
  try {
    for await (const chunk of stream) {
      bytes += chunk.length;
      if (bytes > JSON_TEXT_BYTES) break;
      text += decoder.decode(chunk, { stream: true });
    }
    if (bytes <= JSON_TEXT_BYTES) return text + decoder.decode();
  } catch (error) {
    if (error instanceof TypeError) throw invalid(`The ${what} is not UTF-8 text. Save it as UTF-8.`);
    throw invalid(`The ${what} cannot be read: ${toFailure(error).message}.`);
  }
  throw new KinrouteError("payload_too_large", `The ${what} is over the limit of ${limit}.`);
}
