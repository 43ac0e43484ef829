import fc from "fast-check";
import { expect, test } from "vitest";
import { encodePayload } from "../../src/core/payload.js";
import { defineActivity, defineSignal, defineWorkflow } from "../../src/index.js";
import { appWith, queue } from "./support.js";

class Account {
  #cents = 5;
  get cents() {
    return this.#cents;
  }
}

class Line {
  constructor(readonly item: unknown) {}
  total() {}
}

const DISTORTED = [
  ["a Buffer", Buffer.from("ab")],
  ["a Uint8Array", new Uint8Array(2)],
  ["an ArrayBuffer", new ArrayBuffer(2)],
  ["an Error", Object.assign(new Error("no"), { code: 7 })],
  ["a RegExp", /a/],
  ["an invalid Date", new Date(Number.NaN)],
  ["a WeakMap", new WeakMap()],
  ["a URLSearchParams", new URLSearchParams("a=1")],
  ["a Headers", new Headers({ a: "1" })],
  ["a Blob", new Blob(["a"])],
  ["an Account", new Account()],
] as const;

test.for(DISTORTED)("%s is refused with its path, unless a history already holds it", ([name, value]) => {
  const order = { first: { fine: [1] }, lines: [{}, { scan: value }] };
  expect(() => encodePayload("input", order)).toThrow(
    expect.objectContaining({
      code: "payload_not_json",
      message: `The input is not JSON: "lines[1].scan" is ${name}.`,
    }),
  );
  expect(encodePayload("input", order, { lenient: true })).toBe(JSON.stringify(order));
});

test("what says how it is written, or only looks like a Buffer, is accepted", () => {
  const value = [new URL("https://a.example/"), { type: "Buffer", data: [1] }, new (class Empty {})()];
  expect(encodePayload("input", value)).toBe('["https://a.example/",{"type":"Buffer","data":[1]},{}]');
});

test("a value whose text would fill the memory is refused before that", () => {
  let shared: unknown = 1;
  for (let depth = 0; depth < 60; depth++) shared = [shared, shared];
  expect(() => encodePayload("input", shared)).toThrow(expect.objectContaining({ code: "payload_too_large" }));
});

/** A value, with what its type says will arrive. `refused` if anything in it cannot. */
const { sample } = fc.letrec((tie) => ({
  sample: fc.oneof(
    { maxDepth: 4 },
    {
      weight: 4,
      arbitrary: fc
        .oneof(fc.string({ unit: "binary" }), fc.boolean(), fc.constantFrom(null, undefined, "\ud800"))
        .map((sent) => ({ sent, arrives: sent })),
    },
    fc.double().map((sent) => ({ sent, arrives: sent + 0, refused: !Number.isFinite(sent) })),
    fc.date().map((sent) => ({ sent, arrives: sent.toJSON(), refused: Number.isNaN(sent.getTime()) })),
    fc
      .constantFrom(...DISTORTED.map(([, value]) => value), 1n, Symbol("s"), new Map(), new Set(), () => {})
      .map((sent) => ({ sent, refused: true })),
    tie("sample").map(({ sent, arrives, refused }) => ({ sent: new Line(sent), arrives: { item: arrives }, refused })),
    {
      weight: 2,
      arbitrary: fc.array(tie("sample"), { maxLength: 3 }).map((items) => ({
        sent: items.map(({ sent }) => sent),
        arrives: items.map(({ arrives }) => arrives ?? null),
        refused: items.some(({ refused }) => refused),
      })),
    },
    {
      weight: 2,
      arbitrary: fc
        .array(fc.tuple(fc.oneof(fc.string(), fc.constantFrom("__proto__", "$set", "a.b")), tie("sample")), {
          maxLength: 3,
        })
        .map((pairs) => [...new Map(pairs)])
        .map((entries) => ({
          sent: Object.fromEntries(entries.map(([key, { sent }]) => [key, sent])),
          arrives: Object.fromEntries(entries.map(([key, { arrives }]) => [key, arrives])),
          refused: entries.some(([, { refused }]) => refused),
        })),
    },
  ),
}));

test("on every way that a payload can take, it arrives as its type says or is refused", async () => {
  let value: unknown;
  const go = defineSignal("go");
  const echo = defineActivity({ name: "echo", run: (_, input) => input });
  const make = defineActivity({ name: "make", run: () => value });
  const child = defineWorkflow({ name: "child", run: (_, input) => input });
  const bodies = {
    input: (_, input) => input,
    signal: (ctx) => ctx.waitForSignal(go),
    result: () => value,
    activityInput: (ctx) => ctx.activity(echo, value),
    activityResult: (ctx) => ctx.activity(make),
    childInput: (ctx) => ctx.child(child, value),
    continuation: (ctx, input) => (input === "first run" ? ctx.continueAsNew(value) : input),
  };
  const ways = Object.entries(bodies).map(([name, run]) => defineWorkflow({ name, run }));
  const app = await appWith(echo, make, child, ...ways);
  const send = async (way) => {
    const run = await app.start(way, way.name === "input" ? value : "first run", { queue });
    if (way.name === "signal") await run.signal(go, value);
    return run.result();
  };
  const seen = new Set();
  const property = fc.asyncProperty(sample, fc.constantFrom(...ways), async ({ sent, arrives, refused }, way) => {
    value = sent;
    seen.add(`${way.name} ${Boolean(refused)}`);
    if (refused) await expect(send(way)).rejects.toThrow("is not JSON");
    else expect(await send(way)).toEqual(arrives);
  });
  await fc.assert(property, { seed: 12, numRuns: 700 });
  expect(seen.size).toBe(2 * ways.length);
});
