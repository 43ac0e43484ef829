import { isDeepStrictEqual } from "node:util";
import {
  type Decided,
  type Decision,
  type Ending,
  type HistoryEvent,
  isCommand,
  isKnown,
  isNews,
} from "../core/events.js";
import { FORMAT, formatOf } from "../core/format.js";
import { type Command, kindOf } from "../core/steps/index.js";
import type { WorkflowDefinition } from "./definitions.js";
import { Execution } from "./execution.js";

export interface Divergence {
  /** The first step that differs. */
  step: number;
  message: string;
}

/** What a decision holds at one place: a command or, after its last, how the function ended if it did. */
type Move = Command | Ending["type"] | "none";

const ENDINGS = { return: "a return", throw: "an error", continue: "a continue-as-new", none: "no further step yet" };

function isSame(a: Move, b: Move): boolean {
  if (typeof a === "string" || typeof b === "string") return a === b;
  return a.type === b.type && isDeepStrictEqual(kindOf(a).identity(a), kindOf(b).identity(b));
}

function describe(move: Move): string {
  return typeof move === "string" ? ENDINGS[move] : kindOf(move).describe(move);
}

/** Follows one run's history with one workflow's code. It keeps its place, so a step costs the same late as early. */
export class Replay {
  private readonly execution: Execution;
  /** The events before these indexes have been told to the code, and compared with what it did. */
  private told = 0;
  private checked = 0;
  private lastTold: HistoryEvent | undefined;
  private steps = 0;

  constructor(definition: WorkflowDefinition) {
    this.execution = new Execution(definition);
  }

  /** False once it has been told an event that was not committed after all. */
  follows(events: readonly HistoryEvent[]): boolean {
    return events[this.told - 1] === this.lastTold && !this.execution.strayed;
  }

  /** Checks the recorded decisions among the first `length` events, then makes the next one. */
  async decide(events: readonly HistoryEvent[], length = events.length): Promise<Decision | Divergence> {
    const { execution } = this;
    for (; this.checked < length; this.checked++) {
      const event = events[this.checked] as HistoryEvent;
      if (!isKnown(event) || formatOf(event) > FORMAT) return this.divergence(0, "the history needs a newer Kinroute");
      if (event.type !== "workflow_decided") continue;
      // Only a live workflow can be ahead: its own decision lost to this one. What it gave up since would be forgotten.
      if (event.seen < this.told) return this.divergence(0, "the live workflow is ahead of the history");
      await this.tellUpTo(events, event.seen);
      const divergence = this.compare(events, this.checked + 1, event);
      if (divergence) return divergence;
    }
    await this.tellUpTo(events, length);
    if (execution.stuck || execution.strayed) {
      const message = "the code awaits something other than a ctx call, which cannot be replayed. Do it in an activity";
      return this.divergence(execution.commands.length, message);
    }
    const { commands, dropped, end } = execution;
    return { seen: length, commands: [...commands], dropped: [...dropped], end, unread: end ? execution.unread : [] };
  }

  private async tellUpTo(events: readonly HistoryEvent[], length: number): Promise<void> {
    while (this.told < length) {
      const event = events[this.told++] as HistoryEvent;
      this.lastTold = event;
      if (isNews(event)) await this.execution.tell(event, this.told - 1);
    }
  }

  /** A decision's commands are the events that directly follow it. */
  private compare(events: readonly HistoryEvent[], from: number, decided: Decided): Divergence | undefined {
    const { commands, end } = this.execution;
    for (let offset = 0; offset <= commands.length; offset++) {
      const event = events[from + offset];
      const recorded = event && isCommand(event) ? event : (decided.end ?? "none");
      const actual = commands[offset] ?? end?.type ?? "none";
      if (isSame(recorded, actual)) continue;
      const error = !commands[offset] && end?.type === "throw" ? ` (${end.error.message})` : "";
      return this.divergence(
        offset,
        `the history has ${describe(recorded)}, but the code has ${describe(actual)}${error}`,
      );
    }
    this.steps += commands.length;
    this.execution.commands = [];
    this.execution.dropped = [];
    return undefined;
  }

  private divergence(offset: number, difference: string): Divergence {
    const step = this.steps + offset + 1;
    return { step, message: `At step ${step} ${difference}.` };
  }
}

export function isDivergence(outcome: Decision | Divergence): outcome is Divergence {
  return "step" in outcome;
}
