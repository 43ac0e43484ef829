// Workflows whose right values are known, in two versions of code that cannot replay each other's orders.
import { defineActivity, defineSignal, defineUpdate, defineWorkflow, NonRetryableError } from "kinroute";

export const QUEUE = "orders";
/** Only the activity `ship` goes here. */
export const OTHER_QUEUE = "shipping";

/** Runs can move from f2 to f3 at any point, and from f1 only until the two versions differ. */
export const CODE_OF_FAMILY = { f1: 1, f2: 2, f3: 2 };

/** Each is also the options of `startWorker`. */
export const BUILDS = {
  b1: { queue: QUEUE, buildId: "b1", current: "f1", supported: ["f1"] },
  b2: { queue: QUEUE, buildId: "b2", current: "f2", supported: ["f2"] },
  b3: { queue: QUEUE, buildId: "b3", current: "f3", supported: ["f2", "f3"] },
  ship: { queue: OTHER_QUEUE, buildId: "ship", current: "f1", supported: ["*"] },
};

/** By activity. */
export const LIMITS = { metered: { concurrency: 2, key: "account" }, paced: { rate: { count: 3, per: 500 } } };

export const note = defineSignal("note");
export const bump = defineUpdate("bump");

const range = (length) => Array.from({ length }, (_, index) => index);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const abortOf = (signal) =>
  new Promise((_, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason));
  });

/**
 * The `workflows` and `activities` of one worker. Each call of a handler gives `record` an `execution`, and its
 * result names that execution, so the checker can tell whose result was accepted. An input names the sagas that it
 * `worksFor`, and the one that it `undoes`.
 */
export function definitions(buildId, { workerId, record, now = Date.now, sleep, timeout, checkpoints } = {}) {
  const code = CODE_OF_FAMILY[BUILDS[buildId].current];
  const pause = sleep ?? ((ms) => new Promise((resolve) => setTimeout(resolve, ms)));
  let executions = 0;
  const activity = (name, compute) =>
    defineActivity({
      name,
      retry: { attempts: 20, backoff: "20ms" },
      timeout,
      limit: LIMITS[name],
      async run(ctx, input) {
        const { idempotencyKey: key, family, attempt } = ctx;
        const { ms, heeds, worksFor, undoes } = input;
        const id = `${workerId}/${++executions}`;
        record({ type: "execution", id, workerId, key, family, worksFor, undoes, at: now() });
        try {
          if (checkpoints) await ctx.checkpoint?.(id).catch(() => {});
          if (ms) await (heeds && ctx.signal ? Promise.race([pause(ms), abortOf(ctx.signal)]) : pause(ms));
          return { value: compute(input, attempt), execution: id };
        } finally {
          if (worksFor) record({ type: "end", id, at: now() });
        }
      },
    });
  const add = activity("add", ({ n, more }) => n + more);
  const double = activity("double", ({ n }) => 2 * n);
  const ship = activity("ship", ({ n }) => n + 100);
  const flaky = activity("flaky", ({ n }, attempt) => {
    if (attempt < 3) throw new Error("Not yet.");
    return n;
  });
  const doomed = activity("doomed", () => {
    throw new NonRetryableError("Never.");
  });
  const charge = activity("charge", ({ n, declined }) => {
    if (declined) throw new NonRetryableError("Declined.");
    return n;
  });
  const metered = activity("metered", ({ n }, attempt) => {
    if (attempt === 1 && n % 3 === 0) throw new Error("Not yet.");
    return n;
  });
  const paced = activity("paced", ({ n }) => n);
  const courier = activity("courier", ({ n, downUntil }) => {
    if (now() < downUntil) throw new NonRetryableError("Down.");
    return n;
  });
  const refund = activity("refund", () => 0);

  const call = async (ctx, ...args) => (await ctx.activity(...args)).value;
  const workflow = (name, run, retry) =>
    defineWorkflow({ name, retry, run: async (ctx, input) => ({ value: await run(ctx, input), code }) });

  const order = workflow("order", async (ctx, { n, ms }) =>
    code === 1
      ? call(ctx, double, { n: await call(ctx, add, { n, more: 1, ms }) })
      : call(ctx, add, { n: await call(ctx, double, { n, ms }), more: 2 }),
  );
  const fan = workflow("fan", async (ctx, { n, width, ms }) =>
    sum(await Promise.all(range(width).map((more) => call(ctx, add, { n, more, ms: more % 2 ? ms : 0 })))),
  );
  const throttled = workflow("throttled", async (ctx, { n, ms, accounts }) => {
    const one = async (account, more) =>
      call(ctx, paced, { n: await call(ctx, metered, { n: n + more, ms, account }) });
    return sum(await Promise.all(accounts.map(one)));
  });
  const probe = workflow("probe", async (ctx, { ms, accounts }) =>
    sum(await Promise.all(accounts.map((account) => call(ctx, metered, { n: 1, ms, account })))),
  );
  const remote = workflow("remote", async (ctx, { n, ms }) =>
    call(ctx, double, { n: await call(ctx, ship, { n, ms }, { queue: OTHER_QUEUE }) }),
  );
  const nap = workflow("nap", async (ctx, { n, ms }) => {
    await ctx.sleep(ms);
    await Promise.race([ctx.sleep(ms), call(ctx, add, { n, more: 0, ms })]);
    return call(ctx, double, { n });
  });
  const stubborn = workflow("stubborn", async (ctx, { n }) => {
    const caught = await call(ctx, doomed, {}).catch((error) => {
      if (error.code !== "activity_failed") throw error;
      return 1;
    });
    return caught + (await call(ctx, flaky, { n }));
  });
  const unlucky = workflow(
    "unlucky",
    async (ctx, { n }) => {
      const value = await call(ctx, double, { n });
      if (ctx.random() < 0.3) throw new Error("Bad luck.");
      return value;
    },
    { attempts: 100, backoff: "2ms" },
  );
  const chain = workflow("chain", async (ctx, { n, left, upgrade }) =>
    left === 0 ? n : ctx.continueAsNew({ n: await call(ctx, double, { n }), left: left - 1, upgrade }, { upgrade }),
  );
  const parent = workflow("parent", async (ctx, { n, ms }) => {
    const both = await Promise.all([ctx.child(order, { n, ms }), ctx.child(chain, { n, left: 1 })]);
    return (await ctx.child(unlucky, { n: sum(both.map((child) => child.value)) })).value;
  });
  // It continues as new after each note, so the notes that came meanwhile have to follow it.
  const collect = workflow("collect", async (ctx, { count, ms, notes = [] }) => {
    if (notes.length === count) return notes;
    const next = (await ctx.waitForSignal(note, { timeout: ms })) ?? (await ctx.waitForSignal(note));
    if (next % 2) await call(ctx, double, { n: 0 });
    return ctx.continueAsNew({ count, ms, notes: [...notes, next] });
  });
  // It gives up `rounds` waits. Then it `closes`, while notes may be on their way, or waits for the rest.
  const listen = workflow("listen", async (ctx, { count, ms, rounds, style, closes }) => {
    const notes = [];
    let kept;
    const patiently = {
      timed: () => ctx.waitForSignal(note, { timeout: ms }),
      raced: () => Promise.race([ctx.waitForSignal(note), ctx.sleep(ms)]),
      kept() {
        kept ??= ctx.waitForSignal(note);
        return Promise.race([kept, ctx.sleep(ms)]);
      },
      shielded: () =>
        Promise.race([ctx.shield((safe) => safe.waitForSignal(note, { timeout: 2 * ms })), ctx.sleep(ms)]),
    }[style];
    for (let left = rounds; notes.length < count && (left > 0 || !closes); ) {
      const next = await (left > 0 ? patiently() : (kept ?? ctx.waitForSignal(note)));
      if (next === undefined) {
        left--;
      } else {
        notes.push(next);
        kept = undefined;
        if (next % 2) await call(ctx, double, { n: 0 });
      }
    }
    return notes;
  });

  // It continues as new after every second update, and closes when none has come for a while, even under a handler.
  const tally = workflow("tally", async (ctx, { n, ms, held = [] }) => {
    const values = [...held];
    let working = 0;
    ctx.handle(bump, async (value) => {
      const answer = values.slice(0, values.push(value));
      working++;
      if (value === 1) await call(ctx, double, { n: 0 });
      working--;
      return answer;
    });
    const isFull = await ctx.until(() => working === 0 && values.length >= held.length + 2, { timeout: ms });
    return isFull ? ctx.continueAsNew({ n, ms, held: values }) : n;
  });

  const WORK = {
    single: (ctx, job) => ctx.activity(charge, job),
    serial: (ctx, job) => ctx.activity(charge, { ...job, declined: false }).then(() => ctx.activity(charge, job)),
    // Neither is declined: `Promise.all` would then leave the other running, with or without a cancellation.
    parallel: (ctx, job) =>
      Promise.all([1, 0.3].map((share) => ctx.activity(charge, { ...job, ms: share * job.ms, declined: false }))),
    raced: (ctx, job) => Promise.race([ctx.activity(charge, job), ctx.waitForSignal(note)]),
    shielded: (ctx, job) => ctx.shield((safe) => WORK.serial(safe, job)),
    child: (ctx, job) => ctx.child(saga, { ...job, work: "single", twin: false }),
  };
  const UNDO = {
    single: (ctx, job) => ctx.activity(refund, job),
    parallel: (ctx, job) => Promise.all([ctx.activity(refund, job), ctx.activity(refund, { ...job, ms: 0 })]),
    shielded: (ctx, job) =>
      ctx.shield(async (safe) => {
        await safe.activity(refund, job);
        await safe.sleep(job.ms / 4);
        await safe.activity(refund, job);
      }),
  };
  const branch = async (ctx, input) => {
    const { n, ms, heeds, work, undo, worksFor = [] } = input;
    const id = `${ctx.workflowId} ${ctx.random()}`;
    try {
      await WORK[work](ctx, { ...input, worksFor: [...worksFor, id] });
      await ctx.activity(double, { n });
    } catch (error) {
      await UNDO[undo](ctx, { ms, heeds, worksFor, undoes: id });
      if (error.code !== "activity_failed") throw error;
    }
  };
  // A `twin` is never declined, and has quicker work and a quicker clean-up of its own.
  const saga = workflow("saga", async (ctx, input) => {
    const twins = input.twin ? [{ ...input, ms: 0, work: "single", declined: false }] : [];
    await Promise.all([input, ...twins].map((each) => branch(ctx, each)));
    return input.n;
  });
  // It closes at any point of its child's life, which cancels that.
  const fickle = workflow("fickle", async (ctx, input) => {
    await Promise.race([ctx.child(saga, input), ctx.sleep(3 * ctx.random() * input.ms)]);
    return input.n;
  });

  // It fails, or its child does, while the courier is down. Another branch goes on meanwhile, with the time in its input.
  const fragile = workflow("fragile", async (ctx, { n, ms, downUntil, depth }) => {
    const job = { n, ms, downUntil };
    const sent =
      depth > 0 ? ctx.child(fragile, { ...job, depth: depth - 1 }) : ctx.activity(courier, { ...job, ms: n / 4 });
    const billed = call(ctx, double, { n, ms: n % 2 ? ms : 0 }).then(() =>
      call(ctx, add, { n, more: 0, at: ctx.now() }),
    );
    return (await Promise.all([billed, sent]))[0];
  });
  // Only b3 has its patch.
  const mended = workflow("mended", async (ctx, { n, ms }) => {
    const patched = () => (buildId === "b3" ? ctx.patched("fix") : undefined);
    const value = await call(ctx, double, { n, ms, patched: patched() });
    return call(ctx, add, { n: value, more: 0, patched: patched() });
  });

  if (BUILDS[buildId].queue === OTHER_QUEUE) return { workflows: [], activities: [ship] };
  return {
    workflows: [
      order,
      fan,
      remote,
      nap,
      stubborn,
      unlucky,
      chain,
      parent,
      collect,
      listen,
      tally,
      saga,
      fickle,
      throttled,
      probe,
      fragile,
      mended,
    ],
    activities: [add, double, flaky, doomed, charge, refund, metered, paced, courier],
  };
}

/** By type, from the input. The value of `collect` and of `listen` is its notes, in the order in which they arrived. */
export const RIGHT_VALUES = {
  order: ({ n }) => 2 * n + 2,
  fan: ({ n, width }) => width * n + sum(range(width)),
  remote: ({ n }) => 2 * n + 200,
  nap: ({ n }) => 2 * n,
  stubborn: ({ n }) => n + 1,
  unlucky: ({ n }) => 2 * n,
  chain: ({ n, left }) => n * 2 ** left,
  parent: ({ n }) => 8 * n + 4,
  double: ({ n }) => 2 * n,
  throttled: ({ n, accounts }) => sum(accounts.map((_, more) => n + more)),
  probe: ({ accounts }) => accounts.length,
  metered: ({ n }) => n,
  saga: ({ n }) => n,
  tally: ({ n }) => n,
  fickle: ({ n }) => n,
  fragile: ({ n }) => n,
  mended: ({ n }) => 2 * n,
};

/** How many refunds each `undo` of a saga makes. */
export const REFUNDS = { single: 1, parallel: 2, shielded: 2 };

const LISTENERS = ["collect", "listen"];
/** Judging them needs the record of every commit, which a killed process can lose. */
const LIMITED = ["throttled", "probe", "metered"];
/** Only a reset or a patch makes them worth running. */
const RESCUED = ["fragile", "mended"];
const TYPES = [...Object.keys(RIGHT_VALUES), ...LISTENERS].filter((name) => ![...LIMITED, ...RESCUED].includes(name));

/**
 * Something to start with `app.start(name, input, { queue: QUEUE, kind, id })`, and the distinct `notes` to signal
 * it with. Its slow activities and timers take up to `longestMs`.
 */
export function pickJob(random, longestMs, name = TYPES[Math.floor(random() * TYPES.length)]) {
  const below = (limit) => Math.floor(random() * limit);
  const pick = (...items) => items[below(items.length)];
  const count = 1 + below(name === "collect" ? 8 : 4);
  const saga = {
    work: pick("single", "serial", "parallel", "raced", "shielded", "child"),
    undo: pick(...Object.keys(REFUNDS)),
    declined: pick(true, false),
    heeds: pick(true, false),
    twin: pick(true, false, false),
  };
  const more = {
    fan: { width: count + 1 },
    chain: { left: count, upgrade: random() < 0.3 },
    collect: { count },
    listen: { count, rounds: 1 + below(3), style: pick("timed", "raced", "kept", "shielded") },
    saga,
    fickle: saga,
    fragile: { depth: count % 3 },
  };
  return {
    name,
    kind: name === "double" ? "activity" : "workflow",
    input: { n: below(1000), ms: Math.floor(random() ** 3 * longestMs), ...more[name] },
    notes: LISTENERS.includes(name) ? range(count) : [],
  };
}
