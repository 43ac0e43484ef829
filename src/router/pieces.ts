// Reading histories in bounded memory: one piece by piece, many in groups, or as outlines, which have no payloads.
import type { HistoryEvent } from "../core/events.js";
import type { Run } from "../core/model.js";
import { inPages, PAGE_BYTES, type RunHead } from "../core/pages.js";
import { eventBytes, RunState } from "../core/run-state.js";
import { withoutPayload } from "../core/standing.js";
import { Turnstile } from "../runtime/turnstile.js";
import type { Store } from "../store/store.js";
import { HISTORIES_AT_ONCE, readRuns } from "./histories.js";

/** The store measures every event that it is asked for, so a piece is asked to be twice as long as the last. */
const PIECE_EVENTS = { first: 16, most: 4000 };
const NO_TURN_BYTES = 32 * 1024;

/** The events from index `from` up to `to`, in pieces of about a page. Event 0 is not stored: `RunState` makes it of the run. */
export async function* historyPieces(
  store: Store,
  runId: string,
  from = 1,
  to = Infinity,
): AsyncGenerator<HistoryEvent[]> {
  for (let limit = PIECE_EVENTS.first; from < to; ) {
    const events = await store.eventPage(runId, from, Math.min(limit, to - from));
    if (events.length === 0) return;
    from += events.length;
    limit = Math.min(2 * events.length, PIECE_EVENTS.most);
    yield events;
  }
}

/** The runs' histories, in order, in groups that make a page. A longer one is a group of its own. */
export type HistoryPages = (store: Store, runs: RunHead[]) => AsyncGenerator<RunState[]>;

/**
 * Each with its input. A run that is no longer stored is left out. A group loses its events when the next is asked for,
 * since every loop on the way still holds it.
 */
export const wholeHistories: HistoryPages = async function* (store, heads) {
  for await (const { runs, bytes } of groupsOf(store, heads, ({ outcomeBytes = 0 }) => outcomeBytes)) {
    const states = await inTurn(store, bytes, async () => {
      const found = (await readRuns(store, runs)).flatMap((run) => (run ? new RunState(run) : []));
      await fill(store, found, bytes, append);
      return found;
    });
    yield states;
    for (const { events } of states) events.length = 0;
  }
};

/** An outline tells what a history does, and has the `bytes` of the whole. It cannot be replayed or written to. */
export const outlines: HistoryPages = async function* (store, heads) {
  for await (const { runs, bytes } of groupsOf(store, heads)) {
    const states = runs.map((run) => new RunState(run));
    await inTurn(store, bytes, () => fill(store, states, bytes, appendOutline));
    yield states;
  }
};

/** For a state that has only its first event. */
export async function readWhole(store: Store, state: RunState): Promise<void> {
  await visitEvents(store, [state.run.runId], (_, event) => state.append(event));
}

export async function readOutline(store: Store, run: Run): Promise<RunState> {
  return (await outlines(store, [run]).next()).value[0];
}

/** Shows every stored event of the runs, and keeps none. */
export async function visitEvents(store: Store, runIds: string[], see: See): Promise<void> {
  for await (const { runs, bytes } of groupsOf(
    store,
    runIds.map((runId) => ({ runId })),
  )) {
    await inTurn(store, bytes, () => visit(store, runs, bytes, see));
  }
}

type Named = Pick<Run, "runId">;
type See = (runId: string, event: HistoryEvent) => void;

interface Group<R> {
  runs: R[];
  bytes: number;
}

/** It measures a few at a time, which also bounds a group's inputs. */
async function* groupsOf<R extends Named>(
  store: Store,
  all: R[],
  extra = (_: R): number => 0,
): AsyncGenerator<Group<R>> {
  for (let from = 0; from < all.length; from += HISTORIES_AT_ONCE) {
    const some = all.slice(from, from + HISTORIES_AT_ONCE);
    const sizes = await store.historyBytes(some.map(({ runId }) => runId));
    const bytesOf = (run: R): number => (sizes.get(run.runId) ?? 0) + extra(run);
    for (const runs of inPages(some, bytesOf)) yield { runs, bytes: runs.reduce((sum, run) => sum + bytesOf(run), 0) };
  }
}

async function visit(store: Store, runs: Named[], bytes: number, see: See): Promise<void> {
  const runIds = [...new Set(runs.map(({ runId }) => runId))];
  const short = bytes <= PAGE_BYTES ? await store.events(runIds.map((runId) => ({ runId, from: 1 }))) : undefined;
  for (const runId of runIds) {
    for await (const events of short ? [short.get(runId) ?? []] : historyPieces(store, runId)) {
      for (const event of events) see(runId, event);
    }
  }
}

function append(state: RunState, event: HistoryEvent): void {
  state.append(event);
}

function appendOutline(state: RunState, event: HistoryEvent): void {
  const bytes = state.bytes + eventBytes(event);
  // The last event is also the run's outcome.
  state.append(event.type === "run_closed" ? event : withoutPayload(event));
  state.bytes = bytes;
}

/** A run may be among the states twice. */
function fill(store: Store, states: RunState[], bytes: number, add: typeof append): Promise<void> {
  const runs = states.map(({ run }) => run);
  const byId = new Map<string, RunState[]>();
  for (const state of states) byId.set(state.run.runId, [...(byId.get(state.run.runId) ?? []), state]);
  return visit(store, runs, bytes, (runId, event) => {
    for (const state of byId.get(runId) ?? []) add(state, event);
  });
}

const lines = new WeakMap<Store, Record<"pages" | "longer", Turnstile>>();

/** However many callers a process has, it reads one page and one longer history at a time. */
function inTurn<T>(store: Store, bytes: number, read: () => Promise<T>): Promise<T> {
  if (bytes <= NO_TURN_BYTES) return read();
  const turnstiles = lines.get(store) ?? { pages: new Turnstile(1), longer: new Turnstile(1) };
  lines.set(store, turnstiles);
  return turnstiles[bytes <= PAGE_BYTES ? "pages" : "longer"].run(read);
}
