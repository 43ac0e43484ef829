import { TAGS_PER_RUN } from "./limits.js";
import { checkName, invalid, quote } from "./names.js";

/** Strings to find runs by. */
export type Tags = Record<string, string>;

/** Gives `earlier` with these on top, or nothing if that leaves none. Keys and values lose the spaces around them. */
export function checkTags(given: unknown, earlier: Tags = {}): Tags | undefined {
  if (Object.prototype.toString.call(given ?? {}) !== "[object Object]") {
    throw invalid('Tags must be an object of strings, as in { customer: "c-17" }.');
  }
  const checked = Object.entries(given ?? {}).map(([name, value]) => {
    const key = checkName("tag's key", name);
    if (key.includes("=")) throw invalid(`The tag's key ${quote(key)} holds "=", which parts a key from its value.`);
    return [key, checkName(`value of tag ${quote(key)}`, value)];
  });
  const tags: Tags = { ...earlier, ...Object.fromEntries(checked) };
  const count = Object.keys(tags).length;
  if (count > TAGS_PER_RUN) throw invalid(`A run has at most ${TAGS_PER_RUN} tags.`);
  return count > 0 ? tags : undefined;
}

export function tagPairs(tags: Tags): string[] {
  return Object.entries(tags).map(([key, value]) => `${key}=${value}`);
}

/** Reads tags that are written as `key=value`. */
export function tagsOfPairs(pairs: string[]): Tags {
  const tags = new Map<string, string>();
  for (const pair of pairs) {
    const at = pair.indexOf("=");
    if (at < 0) throw invalid(`The tag ${quote(pair)} has no value. Write it as key=value.`);
    const [key, value] = [pair.slice(0, at).trim(), pair.slice(at + 1).trim()];
    if ((tags.get(key) ?? value) !== value) throw invalid(`The tag ${quote(key)} is given two values. A run has one.`);
    tags.set(key, value);
  }
  return Object.fromEntries(tags);
}
