// The engines of 0.1.0 and of today take turns at generated runs, with no store. Whichever replays a history must see
// and do all that the one before it did. REPLAY_RUNS and REPLAY_SEED widen the search.
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { begun } from "../core/support.js";
import { buildRelease, FIRST_RELEASE } from "./build.js";
import { codeOf, programs } from "./programs.js";

const SEARCH = { numRuns: Number(process.env.REPLAY_RUNS ?? 1000), seed: Number(process.env.REPLAY_SEED ?? 1) };
const MODULES = [
  "core/decisions",
  "core/draft",
  "core/run-state",
  "core/runs",
  "workflow/definitions",
  "workflow/replay",
];
const STAMP = { taskId: "t", fence: 2, workerId: "w1", buildId: "b1", family: "f1" };
const ERROR = { name: "Error", message: "No." };
const engines = {};

async function engineIn(folder: string) {
  const modules = MODULES.map((name) => import(pathToFileURL(join(folder, "dist", `${name}.js`)).href));
  return Object.assign({}, ...(await Promise.all(modules)));
}

beforeAll(async () => {
  engines.old = await engineIn(await buildRelease(FIRST_RELEASE));
  engines.ours = await engineIn(fileURLToPath(new URL("../..", import.meta.url)));
}, 300_000);

/** A stored run. Each write is made by one release's rules, on that release's reading of the history. */
class Run {
  first = begun().state.run;
  state = new engines.ours.RunState(this.first);
  now = 1000;
  /** What the code had seen and done at the last decision. */
  log = [];
  end;

  constructor(program) {
    this.program = program;
  }

  get isFirstFormat() {
    return this.state.run.format === undefined;
  }

  write(by, change) {
    const engine = engines[by];
    const state = new engine.RunState(this.first);
    for (const event of this.state.events.slice(1)) state.append(event);
    if (!state.running) return;
    change(engine, new engine.Draft(this.now, { id: () => "id", random: () => 0.5 }, state, new Map()), state);
    for (const event of state.events.slice(this.state.events.length)) {
      this.state.append(JSON.parse(JSON.stringify(event)));
    }
  }

  happen({ what, which, afterMs }, by) {
    this.now += afterMs;
    if (what === "cancel") return this.write(by, (engine, draft, state) => engine.cancel(draft, state));
    const tell = (news, at?) => this.write(by, (engine, draft, state) => engine.tell(draft, state, news, at));
    const open = [...this.state.open.values()].filter((step) => step.type !== "signal_awaited" || "durationMs" in step);
    const command = open[which % open.length];
    const value = String(this.state.events.length);
    if (what === "signal" || !command) {
      return tell({ type: "signal_received", name: which === 3 ? "other" : "go", input: value });
    }
    const { type, step } = command;
    const outcome = what === "success" ? { result: value } : { error: ERROR };
    if (type === "activity_scheduled") {
      tell({ type: outcome.error ? "activity_failed" : "activity_completed", step, attempt: 1, ...outcome });
    } else if (type === "child_started") {
      tell({ type: "child_closed", step, status: outcome.error ? "failed" : "completed", ...outcome });
    } else {
      const dueAt = command.dueAt ?? command.at + command.durationMs;
      this.now = Math.max(this.now, dueAt);
      tell({ type: "timer_fired", step }, Math.max(dueAt, this.state.events.at(-1).at));
    }
  }

  async replay(by) {
    const engine = engines[by];
    const log = [];
    const definition = engine.defineWorkflow({ name: "checkout", run: codeOf(this.program, engine, log) });
    const decision = await new engine.Replay(definition).decide(this.state.events);
    expect(decision.message, `${by} replays`).toBeUndefined();
    expect(log.slice(0, this.log.length), `${by} sees the same`).toEqual(this.log);
    const { type, result, input, error } = decision.end ?? {};
    return { decision, log, end: { type, result, input, error: error?.name } };
  }

  /** `meanwhile` happens after the code has run, and before its decision is written. */
  async decide(by, meanwhile = () => {}) {
    if (!this.state.workflowTaskId) return;
    const { decision, log, end } = await this.replay(by);
    meanwhile();
    this.write(by, (engine, draft, state) => engine.applyDecision(draft, state, decision, STAMP));
    Object.assign(this, { log, end });
  }
}

const turns = fc.array(
  fc.record({
    what: fc.constantFrom(...Array(4).fill("success"), ...Array(3).fill("signal"), "failure", "failure", "cancel"),
    which: fc.nat(3),
    afterMs: fc.constantFrom(0, 1, 1, 100),
    decided: fc.constantFrom("before", "before", "around", "later"),
    coin: fc.boolean(),
    otherCoin: fc.boolean(),
  }),
  { maxLength: 14, size: "max" },
);

const either = (coin: boolean) => (coin ? "ours" : "old");

test.for([
  ["0.1.0 recorded", () => "old"],
  ["today's engine recorded", () => "ours"],
  ["today's engine took over", (_, progress) => either(progress > 0.3)],
  ["both recorded in turn", either],
])("a history that %s replays alike on every release that may read it", { timeout: 600_000 }, async ([, choose]) => {
  let shared = 0;
  const property = fc.asyncProperty(programs, turns, async (program, turns) => {
    const run = new Run(program);
    const decider = (coin, progress) => (run.isFirstFormat ? choose(coin, progress) : "ours");
    for (const [index, turn] of turns.entries()) {
      const happen = () => run.happen(turn, either(turn.otherCoin));
      const by = decider(turn.coin, index / turns.length);
      if (turn.decided === "around") await run.decide(by, happen);
      if (turn.decided === "before") await run.decide(by);
      if (turn.decided !== "around") happen();
    }
    await run.decide(decider(true, 1));
    for (const by of run.isFirstFormat ? ["ours", "old"] : ["ours"]) {
      const { decision, log, end } = await run.replay(by);
      expect({ commands: decision.commands, log, end }, by).toEqual({ commands: [], log: run.log, end: run.end });
    }
    if (run.isFirstFormat) shared++;
  });
  await fc.assert(property, { ...SEARCH, includeErrorInReport: true });
  expect(shared).toBeGreaterThan(SEARCH.numRuns / 4);
});
