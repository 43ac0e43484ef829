import { formatKey, type Lane, type TaskKind } from "../core/model.js";

const LANES_PER_PASS = 50;

/** Chooses the lanes for each pass of a duty, so that every lane gets its turn. */
export class Turns {
  private last = "";

  take<L extends Lane<TaskKind>>(lanes: L[]): L[] {
    const sorted = lanes.toSorted((a, b) => (formatKey(a) < formatKey(b) ? -1 : 1));
    const next = Math.max(
      0,
      sorted.findIndex((lane) => formatKey(lane) > this.last),
    );
    const turn = [...sorted.slice(next), ...sorted.slice(0, next)].slice(0, LANES_PER_PASS);
    this.last = turn.map(formatKey).at(-1) ?? "";
    return turn;
  }
}
