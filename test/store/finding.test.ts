// One suite for both stores. What a filter means is `matches`, and MongoDB's queries must agree with it.
import { describe, expect, test } from "vitest";
import { RUN_STATUSES, type Run } from "../../src/core/model.js";
import { matches, type RunFilter, timeOf } from "../../src/core/selection.js";
import { placeInTime, placeOf } from "../../src/store/order.js";
import { RECENT_MS } from "../../src/store/store.js";
import { STORES } from "./both.js";
import { run, task } from "./records.js";

const ODD = JSON.parse('{"__proto__":"p","a.b":"$x","$ref":"r","$id":"i","at":"1","camelCase":"x=\\"at\\":9"}');

function sample(n: number): Run {
  const status = RUN_STATUSES[n % 5];
  const tags = [{}, { tags: { shop: "a" } }, { tags: { shop: "b", tier: "gold" } }, { tags: ODD }][n % 4];
  const builds = [{}, { builds: [] }, { builds: ["b1"] }, { builds: ["b1", "b2"] }][Math.floor(n / 5) % 4];
  const closed = status === "running" ? {} : { closedAt: 100 + (n % 7), ...builds };
  const plain = run(`${["a", "B", "😀", "～"][n % 4]}${n}`, { status, queue: `q${n % 2}`, ...tags, ...closed });
  return { ...plain, start: { ...tags, ...plain.start, at: 98 + (n % 6) } };
}
const RUNS = Array.from({ length: 60 }, (_, n) => sample(n));

const FILTERS: RunFilter[] = [
  {},
  { statuses: ["running"] },
  { statuses: ["failed", "terminated"], since: 103 },
  { since: 101, until: 102 },
  { until: 99 },
  { build: "b2" },
  { build: "b1", queue: "q0", statuses: ["completed"] },
  { tags: { shop: "a" } },
  { tags: { tier: "gold", shop: "b" }, since: 102 },
  { tags: ODD },
  { ids: new Set(["a0", "B1", "😀2", "nobody"]) },
];

describe.each(STORES)("the %s store", (_, openWith) => {
  const open = (runs: Run[], more = {}) => openWith({ newRuns: runs.map((run) => ({ run })), ...more });

  test.each([false, true])("pages through exactly the runs that match, with newest %s", async (newest) => {
    const store = await open(RUNS);
    const byId = (a: Run, b: Run) => Buffer.from(a.workflowId).compare(Buffer.from(b.workflowId));
    const order = newest ? (a: Run, b: Run) => timeOf(b) - timeOf(a) || byId(b, a) : byId;
    for (const filter of FILTERS) {
      const found: Run[] = [];
      for (let more = true; more; ) {
        const last = found.at(-1);
        const page = await store.findRuns(filter, { after: last && placeOf(last, newest), limit: 3, newest });
        more = found.push(...page) > 0 && page.length === 3;
      }
      expect(found, JSON.stringify(filter)).not.toEqual([]);
      expect(found, JSON.stringify(filter)).toEqual(RUNS.filter((run) => matches(filter, run)).sort(order));
    }
    for (const filter of [{ ids: new Set<string>() }, { tags: { shop: "a", tier: "gold" } }, { tags: { a: "$x" } }]) {
      expect(await store.findRuns(filter, { limit: 3, newest })).toEqual([]);
    }
  });

  test("lists an id's earlier runs, the latest first, with their tags as they were", async () => {
    const past = (runId: string, closedAt: number) => ({ ...sample(3), workflowId: "w", runId, closedAt });
    const pastRuns = [past("r1", 9), past("r3", 5), past("r2", 5), { ...past("r4", 7), workflowId: "other" }];
    const store = await open([], { pastRuns });
    expect(await store.pastRuns("w", { limit: 2 })).toEqual(pastRuns.slice(0, 2));
    expect(await store.pastRuns("w", { after: placeInTime(pastRuns[1], "r3"), limit: 2 })).toEqual([pastRuns[2]]);
    const { tags, start } = (await store.pastRun("r1")) as Run;
    expect(JSON.stringify([tags, start.tags])).toBe(JSON.stringify([ODD, ODD]));
  });

  test("counts recent failures, and the tasks that a bug holds", async () => {
    const closed = (id: string, status: Run["status"], agoMs: number) =>
      run(id, { status, closedAt: Date.now() - agoMs });
    const runs = [closed("a", "failed", 0), closed("b", "failed", 2 * RECENT_MS), closed("c", "cancelled", 0)];
    const newTasks = [task("r.w0", { kind: "workflow", problem: { code: "workflow_bug", message: "" } })];
    const one = [{ queue: "q", family: "f1", count: 1 }];
    expect(await (await open(runs, { newTasks })).counts()).toMatchObject({ failed: one, bugs: one, diverged: [] });
  });
});
