import type { Move } from "./record.js";

/** `last` is absent on the last page of a pass. */
export type PageMoved =
  { moved: number; skipped: number; busy: number; last?: string } | { problem: string } | { overruled: true };

const AGAIN_MS = 1000;
/** Long enough for a family that was scaled to zero to come up, and for most activities to end. */
const PATIENCE_MS = 300_000;

/** Passes are repeated until one has moved nothing and met no busy run, since a child can begin behind the page under way. */
export function afterPage(move: Move, page: PageMoved, now: number): Move {
  if ("overruled" in page) return { ...move, done: true, problem: "New runs were sent elsewhere meanwhile." };
  const stalled = now - move.progressAt >= PATIENCE_MS || undefined;
  if ("problem" in page) return { ...move, problem: page.problem, nextAt: now + AGAIN_MS, done: stalled };

  const pass = move.after === undefined ? { skipped: 0, busy: 0, movedBeforePass: move.moved } : move;
  const next = {
    ...move,
    moved: move.moved + page.moved,
    movedBeforePass: pass.movedBeforePass,
    skipped: pass.skipped + page.skipped,
    busy: pass.busy + page.busy,
    after: page.last,
    progressAt: page.moved > 0 ? now : move.progressAt,
    problem: undefined,
    nextAt: now,
  };
  if (page.last !== undefined) return next;
  const movedSome = next.moved > next.movedBeforePass;
  if (!movedSome && (next.busy === 0 || stalled)) return { ...next, done: true };
  return next.busy > 0 ? { ...next, nextAt: now + AGAIN_MS } : next;
}
