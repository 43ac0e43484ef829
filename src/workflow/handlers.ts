// The handlers of `ctx.handle`. That of a signal or an update is a standing reader of the inbox; a query's only looks.
import { type Failure, toFailure } from "../core/errors.js";
import type { SignalReceived } from "../core/events.js";
import type { Payload } from "../core/model.js";
import { quote } from "../core/names.js";
import { decodePayload, encodePayload } from "../core/payload.js";
import { isDefinition } from "./definitions.js";
import type { Inbox, Letter, Reader } from "./inbox.js";
import { asDefect, type Ledger } from "./ledger.js";
import type { Promises } from "./promises.js";

export type Handler = (input: unknown) => unknown;
export type Handled = { kind: "signal" | "update" | "query"; name: string };
export type QueryOutcome = { result: Payload } | { error: Failure } | { known: string[] };

/** What the handlers need of their execution. */
interface Owner {
  ledger: Ledger;
  inbox: Inbox<Reader>;
  promises: Promises;
  /** An error has left a signal's handler. */
  onError(error: unknown): void;
  /** False if the code that is running came back from something that replay does not control. */
  isInStep(): boolean;
}

/** Signals and updates have names of their own, and a name holds no control character. */
export function slotOf({ name, update }: Pick<SignalReceived, "name" | "update">): string {
  return update ? `update\n${name}` : name;
}

export class Handlers {
  /** The run has closed, so the callers of the updates that it left were told that those are not applied. */
  closed = false;
  private readonly owner: Owner;
  /** By slot. */
  private readonly standing = new Map<string, Handled & { handler: Handler }>();
  private readonly queries = new Map<string, Handler>();

  constructor(owner: Owner) {
    this.owner = owner;
  }

  /** A signal or an update could set the workflow going again, as by resolving a promise of its own. */
  get listening(): boolean {
    return this.standing.size > 0;
  }

  /** It takes the place of an earlier one of its kind and name. */
  add(definition: Handled, handler: Handler): void {
    if (
      !["signal", "update", "query"].some((kind) => isDefinition(kind, definition)) ||
      typeof handler !== "function"
    ) {
      throw asDefect(
        "ctx.handle takes a definition made by defineSignal, defineUpdate or defineQuery, and a function.",
      );
    }
    const { kind, name } = definition;
    if (kind === "signal") this.owner.ledger.departs();
    if (kind === "query") this.queries.set(name, handler);
    else this.standing.set(slotOf({ name, update: kind === "update" }), { kind, name, handler });
  }

  /** Hands over the oldest letter that has a handler, if it came before this index. */
  next(before: number): (() => void) | undefined {
    const { inbox, ledger } = this.owner;
    let index = before;
    let deliver: (() => void) | undefined;
    for (const [slot, { kind, name, handler }] of this.standing) {
      const letter = inbox.peek(slot);
      if (!letter || letter.index >= index) continue;
      if (!(ledger.precedent?.taken.has(letter.index) ?? !(this.closed && kind === "update"))) continue;
      index = letter.index;
      deliver = () => {
        inbox.shift(slot);
        ledger.departs();
        ledger.pending.taken.push(letter.index);
        void (kind === "update" ? this.update(name, handler, letter) : this.signal(handler, letter));
      };
    }
    return deliver;
  }

  async query(name: string, input: Payload): Promise<QueryOutcome> {
    const { ledger, promises } = this.owner;
    const handler = this.queries.get(name);
    if (!handler) return { known: [...this.queries.keys()] };
    const subject = `The handler of query ${quote(name)}`;
    let outcome: QueryOutcome | undefined;
    const ask = async (): Promise<void> => {
      try {
        outcome = { result: encodePayload(`result of query ${quote(name)}`, await handler(decodePayload(input))) };
      } catch (error) {
        outcome = { error: toFailure(error) };
      }
    };
    ledger.reader = subject;
    await promises.run(ask);
    ledger.reader = undefined;
    return outcome ?? { error: { name: "Error", message: `${subject} must answer at once, but it waits.` } };
  }

  private async signal(handler: Handler, { input }: Letter): Promise<void> {
    try {
      await handler(decodePayload(input));
    } catch (error) {
      this.owner.onError(error);
    }
  }

  private async update(name: string, handler: Handler, letter: Letter): Promise<void> {
    const { ledger, isInStep } = this.owner;
    let outcome: { result?: Payload; error?: Failure };
    try {
      outcome = {
        result: encodePayload(`result of update ${quote(name)}`, await handler(decodePayload(letter.input))),
      };
    } catch (error) {
      outcome = { error: toFailure(error) };
    }
    if (!isInStep()) return;
    ledger.pending.answers ??= [];
    ledger.pending.answers.push({ type: "update_answered", name, requestId: letter.requestId as string, ...outcome });
  }
}
