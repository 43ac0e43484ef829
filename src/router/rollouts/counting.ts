import { LRUCache } from "lru-cache";
import type { Fact } from "../../core/draft.js";
import type { Run } from "../../core/model.js";
import type { Rollout } from "../../core/rollout/record.js";
import {
  firstExamples,
  type Observation,
  observeClose,
  observeTask,
  plus,
  type Row,
  subjectKey,
} from "../../core/rollout/tally.js";
import type { Context } from "../context.js";

const MOST_ROWS = 2000;

interface Sheet {
  rollout: Rollout;
  rows: Map<string, Row>;
  /** A run counts for a type up to its first failure there, so that a fan-out over one bad input is one failure. */
  failed: LRUCache<string, true>;
  unsaved: boolean;
}

/** Counts what this process commits on the queues that have a rollout. It is stored with each `flush`, never with a task. */
export class Counting {
  private readonly context: Context;
  private processId: string | undefined;
  /** By queue. */
  private sheets = new Map<string, Sheet>();

  constructor(context: Context) {
    this.context = context;
  }

  follow(running: Rollout[]): void {
    const sheetOf = (rollout: Rollout): Sheet => {
      const known = this.sheets.get(rollout.queue);
      if (known?.rollout.id === rollout.id) return Object.assign(known, { rollout });
      return { rollout, rows: new Map(), failed: new LRUCache({ max: 10_000 }), unsaved: false };
    };
    this.sheets = new Map(running.map((rollout) => [rollout.queue, sheetOf(rollout)]));
  }

  countFact(fact: Fact): void {
    const sheet = this.sheets.get(fact.route.queue);
    if (sheet) for (const observation of observeTask(sheet.rollout, fact)) add(sheet, observation);
  }

  countClose(run: Run, buildId?: string): void {
    const sheet = this.sheets.get(run.queue);
    if (sheet) for (const observation of observeClose(sheet.rollout, run, buildId)) add(sheet, observation);
  }

  async flush(): Promise<void> {
    const { store, host } = this.context;
    for (const sheet of this.sheets.values()) {
      if (!sheet.unsaved) continue;
      sheet.unsaved = false;
      this.processId ??= host.id();
      const { id, startedAt, plan } = sheet.rollout;
      const tally = { rolloutId: id, processId: this.processId, rows: [...sheet.rows.values()] };
      await store.saveTally(tally, startedAt + plan.timeoutMs).catch((error) => {
        sheet.unsaved = true;
        throw error;
      });
    }
  }
}

function add(sheet: Sheet, { runId, ...seen }: Observation): void {
  const trial = `${runId}\n${subjectKey(seen)}`;
  const key = `${seen.side}\n${seen.buildId}\n${subjectKey(seen)}${seen.unmatched ? "\nunmatched" : ""}`;
  const row = sheet.rows.get(key);
  if (sheet.failed.has(trial) || (!row && sheet.rows.size >= MOST_ROWS)) return;
  if (seen.failed > 0) sheet.failed.set(trial, true);
  const first = row &&
    seen.failed > 0 && { examples: firstExamples(row.examples, seen.examples), problem: row.problem ?? seen.problem };
  sheet.rows.set(key, row ? Object.assign(row, plus(row, seen), first) : seen);
  sheet.unsaved = true;
}
