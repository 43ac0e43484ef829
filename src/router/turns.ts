import { formatOf } from "../core/format.js";
import { type Lane, laneKey, type TaskKind } from "../core/model.js";

const LANES_PER_PASS = 50;

/** Tells a lane's formats apart too. */
export function turnKey(lane: Lane<TaskKind>): string {
  return `${laneKey(lane)}\n${formatOf(lane)}`;
}

/** Chooses the lanes for each pass of a duty, so that every lane gets its turn. */
export class Turns {
  private last = "";

  take<L extends Lane<TaskKind>>(lanes: L[]): L[] {
    const sorted = lanes.toSorted((a, b) => (turnKey(a) < turnKey(b) ? -1 : 1));
    const next = Math.max(
      0,
      sorted.findIndex((lane) => turnKey(lane) > this.last),
    );
    const turn = [...sorted.slice(next), ...sorted.slice(0, next)].slice(0, LANES_PER_PASS);
    this.last = turn.map(turnKey).at(-1) ?? "";
    return turn;
  }
}
