import type { PlainDelivery, Subscription } from "../broker/plain.js";
import { toFailure } from "../core/errors.js";
import { encodeName, quote } from "../core/names.js";
import type { Leased, Report } from "../core/tasks.js";
import type { Context } from "../router/context.js";
import { correlationId, isWithdrawal, reportOf, requestOf } from "./messages.js";
import { plainQueues, SHORT_STRING_BYTES } from "./queues.js";

const RELEASE: Report = { type: "release" };
const ANSWERS_AT_ONCE = 1000;

interface Pending {
  task: Leased;
  askedAt: number;
  sentAt: number;
  /** RabbitMQ may drop the request unseen when it expires. */
  inDoubt?: boolean;
  /** It was sent again out of doubt, so a consumer may be working on it while a copy waits. */
  doubled?: boolean;
  signal: AbortSignal;
  settle(report: Report): void;
}

/** The requests of one bridge that await an answer, and the queue on which the answers come. */
export class Requests {
  private readonly context: Context;
  private readonly queue: string;
  private readonly hasConsumers: () => boolean;
  private readonly pending = new Map<string, Pending>();
  private readonly unconfirmed = new Set<Promise<void>>();
  private replyTo = "";
  private answers: Subscription | undefined;

  constructor(context: Context, queue: string, hasConsumers: () => boolean) {
    this.context = context;
    this.queue = queue;
    this.hasConsumers = hasConsumers;
  }

  get listening(): boolean {
    return this.answers?.open ?? false;
  }

  /** The last queue of answers has gone, so what was asked before can get none. */
  async listen(): Promise<void> {
    this.releaseAll();
    const { namespace, host } = this.context;
    this.replyTo = `kinroute.${encodeName(namespace)}.answers.${host.id()}`;
    const options = { prefetch: ANSWERS_AT_ONCE, own: true };
    this.answers = await plainQueues(this.context).subscribe(this.replyTo, options, (answer) => this.receive(answer));
  }

  async ask(task: Leased, signal: AbortSignal): Promise<Report> {
    if (Buffer.byteLength(task.type) > SHORT_STRING_BYTES) {
      const message = `The name of activity ${quote(task.type)} is longer than the 255 bytes of an AMQP message's type.`;
      return { type: "fail", error: { name: "Error", message }, final: true };
    }
    if (!this.listening || !this.hasConsumers()) return RELEASE;
    return new Promise((settle) => {
      const now = this.context.host.elapsed();
      const pending = { task, askedAt: now, sentAt: now, signal, settle };
      this.pending.set(correlationId(task), pending);
      this.send(pending);
    });
  }

  /** Stops waiting. By default that spends no attempt. */
  end(task: Leased, report = RELEASE): void {
    this.pending.get(correlationId(task))?.settle(report);
    this.pending.delete(correlationId(task));
  }

  releaseAll(): void {
    for (const { task } of this.pending.values()) this.end(task);
  }

  /** Some request may have gone back to the queue, or waited there unwatched. Nothing says which. */
  doubtAll(): void {
    for (const pending of this.pending.values()) pending.inDoubt = true;
  }

  /** The copy has the same correlation id, so the first answer counts. */
  repeatExpired(): void {
    const { host, leaseMs } = this.context;
    for (const pending of this.pending.values()) {
      if (!pending.inDoubt || host.elapsed() - pending.sentAt < leaseMs) continue;
      pending.doubled = true;
      this.send(pending);
    }
  }

  /** Resolves once no request is on its way to the queue. */
  async arrived(): Promise<void> {
    await Promise.all(this.unconfirmed);
  }

  async close(): Promise<void> {
    await this.answers?.close();
  }

  private send(pending: Pending): void {
    pending.sentAt = this.context.host.elapsed();
    pending.inDoubt = false;
    const sending = this.publish(pending.task).finally(() => this.unconfirmed.delete(sending));
    this.unconfirmed.add(sending);
  }

  private async publish(task: Leased): Promise<void> {
    try {
      if (await plainQueues(this.context).send(this.queue, requestOf(task, this.replyTo))) return;
    } catch (error) {
      this.context.host.log.warn({ taskId: task.id, error: toFailure(error).message }, "A request was not sent");
    }
    this.end(task);
  }

  private receive(answer: PlainDelivery): void {
    const { host, leaseMs } = this.context;
    const { correlationId = "" } = answer.properties;
    const pending = this.pending.get(correlationId);
    answer.ack();
    if (!isWithdrawal(answer)) {
      if (pending) this.end(pending.task, reportOf(pending.task, answer.body));
      else host.log.warn({ correlationId }, "Dropped an answer whose correlation id is unknown or old");
    } else if (pending) {
      // One that has waited a whole lease goes back to the fleet, where a drain, a pause or another build can reach it.
      const wanted = this.hasConsumers() && !pending.signal.aborted && host.elapsed() - pending.askedAt < leaseMs;
      if (wanted || pending.doubled) this.send(pending);
      else this.end(pending.task);
    }
  }
}
