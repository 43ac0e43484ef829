import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readSettings } from "../../src/app/settings.js";
import { formatDuration, parseDuration, spellDuration } from "../../src/core/duration.js";
import { toFailure } from "../../src/core/errors.js";
import { identityWarning, resolveIdentity, supports } from "../../src/core/families.js";
import { checkFamily, checkId, checkName, encodeName, quote, shellWord } from "../../src/core/names.js";
import { decodePayload, encodePayload } from "../../src/core/payload.js";
import { activityPolicy, retryDelayMs, retryPolicy, setbackDelayMs } from "../../src/core/retry.js";

const refusal = (code: string, words: string) =>
  expect.objectContaining({ code, message: expect.stringContaining(words) });

describe("names", () => {
  test("spaces, line ends and a BOM are not part of a name, but are part of an id", () => {
    expect(checkName("queue", "\ufeff 注文 orders\r\n")).toBe("注文 orders");
    expect(checkId("id", " a ")).toBe(" a ");
  });

  test("the limit counts characters, not code units", () => {
    expect(checkName("queue", "😀".repeat(255))).toHaveLength(510);
    expect(() => checkName("queue", "😀".repeat(256))).toThrow("longer than 255");
  });

  test.each([
    [" \n", "is empty"],
    [7, "must be a string"],
    ["x".repeat(256), "longer than 255"],
    ["a\nb", "control character"],
    ["a\u0085b", "control character"],
    ["a\ud800", "not valid Unicode"],
    ["a,b", "comma"],
    [" * ", 'cannot be "*"'],
  ])("a bad family is refused with its cause (%#)", (value, cause) => {
    expect(() => checkFamily("family", value)).toThrow(refusal("invalid_argument", cause));
  });

  test("encoded names are short, plain and never shared", () => {
    const names = ["a.b", "a_b", "a b", "#", "*", "é", "è", "x".repeat(65), "x".repeat(66), encodeName("a.b")];
    const all = [...new Set([...names, ...fc.sample(fc.string({ unit: "grapheme", minLength: 1 }), 2000)])];
    const encoded = all.map(encodeName);
    expect(new Set(encoded).size).toBe(all.length);
    expect(encoded.filter((name) => !/^[\w~-]{1,64}$/.test(name))).toEqual([]);
    expect(encodeName("orders-v1")).toBe("orders-v1");
  });

  test("a name stays text in a terminal and in a pasted command", () => {
    expect(quote("a\u001b[2J\u202eb")).toBe('"a\\u001b[2J\\u202eb"');
    expect(["orders-1", "it's $HOME"].map(shellWord)).toEqual(["orders-1", "'it'\\''s $HOME'"]);
  });
});

describe("durations", () => {
  test.each([
    ["500ms", 500],
    [" 30 s\r\n", 30_000],
    ["1.5m", 90_000],
    ["2h", 7_200_000],
    ["7d", 604_800_000],
    [250, 250],
    ["1 day", 86_400_000],
    ["1h30m", 5_400_000],
    ["1H 30M", 5_400_000],
    ["1 hour and 30 minutes", 5_400_000],
    ["2 days, 1 sec", 172_801_000],
    ["5min", 300_000],
    ["5\u00a0Mins", 300_000],
    ["30S", 30_000],
    ["1m5ms", 60_005],
    [".5h", 1_800_000],
    ["1w", 604_800_000],
  ])("%j is %d ms", (text, ms) => {
    expect(parseDuration("lease", text)).toBe(ms);
  });

  test.each(["", "h", "-5s", "1,5s", "1:30h", "1m 2d", "1s1s", "1h or so", "1h,", Number.NaN])(
    "%j is not a duration",
    (text) => {
      expect(() => parseDuration("lease", text)).toThrow(refusal("invalid_argument", "Write it like 500ms"));
    },
  );

  test.each([
    ["90", "without a unit is ambiguous"],
    ["1h30", "without a unit is ambiguous"],
    ["6M", "minutes or months"],
    ["1 month", "vary in length"],
    ["2y", "vary in length"],
  ])("%j is refused as ambiguous", (text, cause) => {
    expect(() => parseDuration("lease", text)).toThrow(refusal("invalid_argument", cause));
  });

  test("a duration out of range names the bound", () => {
    expect(() => parseDuration("lease", "99ms", 100)).toThrow('The lease "99ms" is less than 100ms.');
    expect(() => parseDuration("sleep", Infinity)).toThrow("more than 100 years");
  });

  test("people see the largest unit", () => {
    expect([0, 999, 90_000, 86_400_000].map(formatDuration)).toEqual(["0ms", "999ms", "1.5m", "1d"]);
    expect([100, 90_000, 25 * 3_600_000, 86_400_000].map(spellDuration)).toEqual(["100ms", "90s", "25h", "1d"]);
  });
});

describe("payloads", () => {
  test("any JSON value comes back as it went, and undefined stays apart from null", () => {
    for (const value of fc.sample(fc.jsonValue(), 300)) {
      expect(JSON.stringify(decodePayload(encodePayload("input", value)))).toBe(JSON.stringify(value));
    }
    expect([undefined, null].map((value) => decodePayload(encodePayload("input", value)))).toEqual([undefined, null]);
  });

  const circle: unknown[] = [];
  circle.push(circle);
  test.each([
    [{ total: Number.NaN }, '"total" is NaN'],
    [{ id: 1n }, '"id" is a bigint'],
    [{ lines: new Map() }, '"lines" is a Map'],
    [{ receipt: Promise.resolve() }, '"receipt" is a Promise'],
    [() => {}, "it is a function"],
    [circle, "circular"],
  ])("what JSON would lose is refused (%#)", (value, cause) => {
    expect(() => encodePayload("input", value)).toThrow(refusal("payload_not_json", cause));
  });

  test("the limit is 1 MiB of UTF-8", () => {
    const full = "é".repeat(2 ** 19 - 1);
    expect(decodePayload(encodePayload("input", full))).toBe(full);
    expect(() => encodePayload("input", `${full}x`)).toThrow(refusal("payload_too_large", "1048577 bytes"));
  });

  test("whatever is thrown becomes a short failure", () => {
    const stack = expect.stringContaining("input.test.ts");
    expect(toFailure(new TypeError("no"))).toEqual({ name: "TypeError", message: "no", stack });
    expect(toFailure(new AggregateError([new Error("connect ECONNREFUSED")])).message).toBe("connect ECONNREFUSED");
    const thrown = ["text", null, { status: 500 }];
    expect(thrown.map((value) => toFailure(value).message)).toEqual(["text", "null", "{ status: 500 }"]);
    expect(toFailure(new Error(`x${"😀".repeat(9000)}`)).message).toMatch(/^x(😀){2047}\ufffd$/u);
  });
});

describe("a worker's identity", () => {
  test.each([
    [{}, ["unversioned", "unversioned", ["unversioned"]]],
    [{ buildId: "b" }, ["b", "b", ["b"]]],
    [{ current: "f", buildId: " " }, ["f", "f", ["f"]]],
    [{ buildId: "b", current: "f", supported: " , ," }, ["b", "f", ["f"]]],
    [{ current: "f", supported: " f , g,,f, * \r\n" }, ["f", "f", ["f", "g", "*"]]],
  ])("%j fills in what is missing", (options, [buildId, current, supported]) => {
    expect(resolveIdentity(options)).toEqual({ buildId, current, supported });
  });

  test("only an item that is exactly * is a wildcard, and families are compared exactly", () => {
    const takes = (supported: string) => supports(resolveIdentity({ supported }), "orders-1");
    expect(["*", "x,orders-1"].map(takes)).toEqual([true, true]);
    expect(["orders-*", "Orders-1", "orders-10", "unversioned", "#"].some(takes)).toBe(false);
  });

  test("* is no current family and no build id", () => {
    expect(() => resolveIdentity({ current: "*" })).toThrow('The current family cannot be "*"');
    expect(() => resolveIdentity({ buildId: "*" })).toThrow('The build id cannot be "*"');
  });

  test("a list without the current family is obeyed, with a warning", () => {
    const identity = resolveIdentity({ current: "f2", supported: "f1" });
    expect(supports(identity, "f2")).toBe(false);
    expect(identityWarning(identity)).toContain('leaves its current family "f2" out');
    expect(identityWarning(resolveIdentity({ current: "f2", supported: "*" }))).toBeUndefined();
  });
});

describe("retries", () => {
  test("an activity gets 3 attempts of an hour each", () => {
    expect(activityPolicy()).toEqual({ attempts: 3, backoffMs: 1000, timeoutMs: 3_600_000 });
  });

  test("the backoff doubles up to 5m, and ends with the attempts", () => {
    const delays = [1, 2, 3, 10, 1999, 2000].map((attempt) => retryDelayMs(retryPolicy({ attempts: 2000 }), attempt));
    expect(delays).toEqual([1000, 2000, 4000, 300_000, 300_000, undefined]);
    expect(retryDelayMs(retryPolicy({ backoff: "1h" }), 2)).toBe(3_600_000);
  });

  test("a setback waits from 1 s to 30 s", () => {
    expect([0, 1, 5, 5000].map(setbackDelayMs)).toEqual([1000, 2000, 30_000, 30_000]);
  });

  test.each([5, false, { maxAttempts: 1 }])("%j is refused, not taken for the defaults", (retry) => {
    expect(() => retryPolicy(retry as never)).toThrow("only attempts and backoff");
  });

  test.each([0, 1.5, Infinity])("%d attempts are refused", (attempts) => {
    expect(() => retryPolicy({ attempts })).toThrow("whole number from 1");
  });
});

describe("settings", () => {
  test("have their defaults, also where a variable is empty", () => {
    const defaults = { namespace: "default", leaseMs: 30_000, workerTtlMs: 30_000, retentionMs: undefined };
    expect(readSettings({}, { KINROUTE_LEASE: " ", KINROUTE_NAMESPACE: "" })).toEqual({ ...defaults, amqpUrls: [] });
  });

  test("come from an option before a variable, without the line end of a .env file", () => {
    const env = { KINROUTE_LEASE: "5s", KINROUTE_WORKER_TTL: "1m\r", DW_V2_CURRENT_COMPATIBILITY: "f1\r\n" };
    expect(readSettings({ lease: "2s" }, env)).toMatchObject({ leaseMs: 2000, workerTtlMs: 60_000, current: "f1" });
  });
});
