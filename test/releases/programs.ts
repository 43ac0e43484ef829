// Generated workflows that use only what every release has.
import fc from "fast-check";

const duration = fc.constantFrom(0, 50, 1000);
const signal = fc.constantFrom("go", "go", "other");
const slot = fc.nat(1);
const node = (op: string, fields = {}) => fc.record({ op: fc.constant(op), ...fields }, { noNullPrototype: true });

const leaf = fc.oneof(
  node("activity", { name: fc.constantFrom("a", "b") }),
  node("activity", { name: fc.constant("a") }),
  node("child"),
  node("sleep", { duration }),
  node("wait", { signal }),
  node("wait", { signal, duration }),
  node("kept", { slot }),
  node("now"),
);

function tree(depth: number) {
  if (depth === 0) return leaf;
  const part = tree(depth - 1);
  const parts = fc.array(part, { minLength: 2, maxLength: 3 });
  return fc.oneof(
    { arbitrary: leaf, weight: 5 },
    ...["race", "race", "all", "allSettled", "any", "series"].map((op) => node(op, { parts })),
    // What is kept must not await itself.
    node("keep", { slot, part: part.filter((each) => !JSON.stringify(each).includes("kept")) }),
    node("map", { part }),
    node("catch", {
      part: fc.oneof(node("refused"), node("loose"), node("throw")),
      undo: part,
      rethrows: fc.boolean(),
    }),
    node("all", {
      parts: fc.array(node("catch", { part: leaf, undo: part, rethrows: fc.boolean() }), {
        minLength: 2,
        maxLength: 2,
      }),
    }),
    node("catch", { part, undo: part, rethrows: fc.boolean() }),
    node("catch", { part, undo: leaf, rethrows: fc.constant(false) }),
  );
}

export const programs = fc.record({
  parts: fc.array(tree(2), { minLength: 1, maxLength: 4 }),
  continues: fc.boolean(),
});

/** The program as a workflow function. `log` gets each call and each value that the code sees, until it ends. */
export function codeOf(program, { defineActivity, defineSignal, defineWorkflow }, log: unknown[]) {
  return async (ctx) => {
    const kept = [];
    let ended = false;
    const note = (entry) => {
      if (!ended) log.push(entry);
      return entry;
    };
    const series = async (parts) => {
      for (const part of parts) note((await run(part)) ?? null);
    };
    const combine = ({ op, parts }) => Promise[op](parts.map(run));
    const OPS = {
      activity: ({ name }) => ctx.activity(defineActivity({ name }), log.length),
      child: () => ctx.child(defineWorkflow({ name: "kid", run() {} }), log.length),
      sleep: ({ duration }) => ctx.sleep(duration),
      wait: ({ signal, duration }) => ctx.waitForSignal(defineSignal(signal), { timeout: duration }),
      refused: () => ctx.sleep("soon"),
      loose: () => ctx.activity(defineActivity({ name: "a" }), [new Date(0), Number.NaN, new Map()]),
      throw: () => Promise.reject(new Error("No.")),
      now: async () => ctx.now(),
      kept: ({ slot }) => kept[slot] ?? Promise.resolve("nothing"),
      keep: async ({ slot, part }) => {
        kept[slot] = run(part);
        kept[slot].catch(() => {});
      },
      race: combine,
      all: combine,
      any: combine,
      allSettled: (node) => combine(node).then((outcomes) => outcomes.map(({ status, value }) => value ?? status)),
      series: ({ parts }) => series(parts),
      map: ({ part }) => run(part).then(note),
      async catch({ part, undo, rethrows }) {
        try {
          return await run(part);
        } catch (error) {
          note(error.name);
          await run(undo);
          if (rethrows) throw error;
        }
      },
    };
    const run = (node) => {
      note(node.op);
      return OPS[node.op](node);
    };
    try {
      await series(program.parts);
    } finally {
      ended = true;
    }
    return program.continues ? ctx.continueAsNew(log) : log;
  };
}
