import { PAYLOAD_BYTES } from "../core/limits.js";
import { invalid, printable } from "../core/names.js";
import { fieldName } from "../ops/fields.js";

export const JSON_DEPTH = 128;
/** Of a file or a message. The limit is on compact JSON, so this leaves room for indentation and escapes. */
export const JSON_TEXT_BYTES = 8 * PAYLOAD_BYTES;

/** Strings, numbers and punctuation. A string needs no closing quote, which keeps the search linear in broken text. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d[\d.eE+-]*|[{}[\],]/g;

/** `JSON.parse` for text from outside. It refuses what would not come back as it was sent. */
export function parseJson(what: string, text: string): unknown {
  try {
    checkTokens(what, text);
    return JSON.parse(text.replace(/^\ufeff/, ""));
  } catch (error) {
    throw error instanceof SyntaxError ? invalid(`The ${what} is not valid JSON: ${printable(error.message)}.`) : error;
  }
}

/** Reads the text, since parsing would lose the digits, and build a million levels before any was counted. */
function checkTokens(what: string, text: string): void {
  // For each open array its index, and for each open object its current key, still quoted, or "" before the key.
  const path: (number | string)[] = [];
  const refuse = (problem: string, depth = path.length): Error => {
    const keys = path.slice(0, depth).map((key) => (typeof key === "number" ? key : JSON.parse(key)));
    return invalid(`The ${what}${keys.length > 0 ? `'s field ${fieldName(keys)}` : ""} ${problem}`);
  };
  for (const [token] of text.matchAll(TOKEN)) {
    const last = path.length - 1;
    const key = path[last];
    if (token === "{" || token === "[") {
      if (path.length === JSON_DEPTH) throw refuse(`nests deeper than the limit of ${JSON_DEPTH} levels.`, 1);
      path.push(token === "[" ? 0 : "");
    } else if (token === "}" || token === "]") {
      path.pop();
    } else if (token === ",") {
      path[last] = typeof key === "number" ? key + 1 : "";
    } else if (token[0] === '"') {
      if (key === "") path[last] = token;
    } else if (Math.abs(Number(token)) === Infinity) {
      throw refuse("is a number too large for a 64-bit float. Send it as a string.");
    } else if (/^-?\d{16,}$/.test(token) && String(Number(token)) !== token) {
      throw refuse(`is an integer that would be rounded to ${Number(token)}. Send it as a string.`);
    }
  }
}
