import { LRUCache } from "lru-cache";
import { runOfFirstTask } from "../core/effects.js";
import { type Run, runIdOf, type Task } from "../core/model.js";
import { RunState } from "../core/run-state.js";
import type { Store } from "../store/store.js";
import { sizeInMemory } from "./histories.js";
import { historyPieces } from "./pieces.js";

/** Node lets its heap grow to several times what is live, so this is about a quarter of what a worker may take. */
const MOST = { runs: 4000, bytes: 100 * 1024 * 1024 };
/** A live workflow of this size pushes out only runs that are idle, and one is idle after this long. */
const LARGE_BYTES = 256 * 1024;
const IDLE_MS = 5000;
/** A sleep of this length is worth a replay afterwards. */
const DORMANT_MS = 3_600_000;

interface Entry {
  state: RunState;
  size: number;
  at: number;
}

/**
 * The open runs that this process has touched, with their live workflows, so that a step costs the same at event 10,000
 * as at event 10. An entry may be behind; a write that rests on one then collides with the segment that it missed.
 */
export class HistoryCache {
  private readonly store: Store;
  private readonly entries = new LRUCache<string, Entry>({ max: MOST.runs, maxSize: MOST.bytes });

  constructor(store: Store) {
    this.store = store;
  }

  /** A task exists only while its run is the open, current one, so that run needs no read if we have it. */
  ofTask(task: Task): RunState | undefined {
    const cached = this.entries.get(task.workflowId)?.state;
    if (cached?.run.runId === runIdOf(task.id)) return cached;
    const run = runOfFirstTask(task);
    return run && new RunState(run);
  }

  /** With `whole`, one that has forgotten none of its events. */
  ofRun(run: Run, whole = false): RunState {
    const cached = run.status === "running" ? this.entries.get(run.workflowId)?.state : undefined;
    return cached?.run.runId === run.runId && (!whole || cached.keptFrom === 1) ? cached : new RunState(run);
  }

  /**
   * Reads a long history to its end. A piece may end inside a segment, where a write would collide with nothing and be
   * lost. So the run leaves the cache, and stays out of it if the read breaks off.
   */
  async readOn(state: RunState, whole = false): Promise<void> {
    this.entries.delete(state.run.workflowId);
    for await (const events of historyPieces(this.store, state.run.runId, state.events.length)) {
      for (const event of events) state.append(event);
      if (!whole) state.forget();
    }
  }

  /** For a run as it is stored. */
  keep(state: RunState): void {
    const { workflowId } = state.run;
    this.entries.delete(workflowId);
    if (!state.running) return;
    const at = this.store.now();
    const dormant = hasJustDozedOff(state);
    state.forget();
    let size = sizeInMemory(state);
    // Active runs take turns, so if each pushed out another, every step of all of them would be a replay. This way
    // only the newcomers replay, until the others have ended.
    if (size > LARGE_BYTES && state.followers && (dormant || !this.hasRoom(size, at))) {
      state.followers = undefined;
      state.forget();
      size = sizeInMemory(state);
    }
    this.entries.set(workflowId, { state, size, at }, { size });
  }

  private hasRoom(size: number, now: number): boolean {
    let room = MOST.bytes - this.entries.calculatedSize;
    for (const entry of this.entries.rvalues() as Iterable<Entry>) {
      if (room >= size || entry.at > now - IDLE_MS) break;
      room += entry.size;
    }
    return room >= size;
  }
}

/** A run that is woken early, as by a signal, has another last event, and then stays live. */
function hasJustDozedOff({ events, open }: RunState): boolean {
  const last = events.at(-1);
  return open.size === 1 && last?.type === "timer_started" && last.durationMs >= DORMANT_MS;
}
