// A bridge is a worker whose activities are run by the consumers of an AMQP queue. The worker claims, renews and
// reports. This file watches the queue: whether anyone consumes it, and what has been left waiting in it.
import type { App } from "../app/app.js";
import { checkOwner, reserve } from "../core/bridges.js";
import { toFailure } from "../core/errors.js";
import { resolveIdentity } from "../core/families.js";
import type { BridgeQueue } from "../core/model.js";
import { checkName, quote } from "../core/names.js";
import type { Leased, Report } from "../core/tasks.js";
import type { Context } from "../router/context.js";
import type { Router } from "../router/router.js";
import { within } from "../runtime/host.js";
import { Loop } from "../runtime/loop.js";
import type { Delegate } from "../worker/execute.js";
import type { Worker } from "../worker/worker.js";
import { isRequest, withdrawalOf } from "./messages.js";
import { checkMaySend, checkQueueName, ensureQueue, plainQueues, withNeeds } from "./queues.js";
import { Requests } from "./requests.js";

const LOOK_MS = 250;
const WITHDRAWAL_MS = 5000;
/** Of the requests that are held until RabbitMQ confirms their withdrawal. */
const WITHDRAWN_BYTES = 16 * 1024 * 1024;

export interface BridgeOptions {
  queue: string;
  amqpQueue: string;
  concurrency?: number;
  id?: string;
}

/** Its worker is stopped like any other, by itself or with the app. */
export async function startBridge(app: App, { amqpQueue, ...options }: BridgeOptions): Promise<Worker> {
  const { router, settings } = app;
  const name = checkQueueName(settings.namespace, amqpQueue);
  const queue = checkName("task queue", options.queue);
  const wanted = { name, buildId: resolveIdentity(settings).buildId };
  checkOwner(await router.context.store.queues(), wanted);
  const bridge = new Bridge(router.context, name);
  try {
    await bridge.open();
    // Only now, so that a start that RabbitMQ refuses holds no name.
    await reserveName(router, queue, wanted);
    return await app.hostWorker(options, bridge);
  } catch (error) {
    await bridge.close();
    const needs = `read on ${quote(name)}, configure on it if it is missing, and write on "amq.default"`;
    throw withNeeds(error, `Beyond a worker's permissions, a bridge needs ${needs}.`);
  }
}

/** The record's version settles a race within a task queue, and the second look one between task queues. */
async function reserveName({ context, registry }: Router, queue: string, wanted: BridgeQueue): Promise<void> {
  await registry.changeQueue(queue, (record) => reserve(record, wanted));
  checkOwner(await context.store.queues(), wanted);
}

class Bridge implements Delegate {
  trouble: string | undefined;
  onTrouble = (): void => {};
  private readonly context: Context;
  private readonly queue: string;
  private readonly requests: Requests;
  private watch: Loop | undefined;
  private consumers = 0;
  private consumedAt = -Infinity;
  /** When the queue was last empty, or emptied. */
  private clearedAt = -Infinity;
  /** The queue holds a message that is no request, which taking it again and again could wear out. */
  private foreign = false;

  constructor(context: Context, queue: string) {
    this.context = context;
    this.queue = queue;
    this.requests = new Requests(context, queue, () => this.trouble === undefined);
  }

  /** Uses each permission once, so that a missing one stops the start. */
  async open(): Promise<void> {
    const { host, workerTtlMs } = this.context;
    await checkMaySend(this.context);
    await this.look();
    await this.withdraw(1);
    const everyMs = (): number => Math.min(LOOK_MS, workerTtlMs / 4);
    this.watch = new Loop(host, "Watching the AMQP queue", everyMs, () =>
      this.look().catch((error) => {
        // The requests may have gone with the queue's node, or their answers with the connection.
        this.setTrouble(toFailure(error).message);
        this.requests.releaseAll();
        throw error;
      }),
    );
  }

  run(task: Leased, signal: AbortSignal): Promise<Report> {
    return this.requests.ask(task, signal);
  }

  forget(task: Leased): void {
    this.requests.end(task);
  }

  /** Its leases have been released, so it leaves no request of theirs waiting. */
  async close(): Promise<void> {
    const tidy = async (): Promise<void> => {
      await this.watch?.stop();
      await this.requests.arrived();
      const queues = plainQueues(this.context);
      await this.withdraw((await queues.inspect(this.queue))?.waiting ?? 0);
      // Its reply shows that the acknowledgements have arrived, which closing the connection would overtake.
      await queues.inspect(this.queue);
      // Last, since a withdrawal that meets its queue being deleted may go unconfirmed, and its request back.
      await this.requests.close();
    };
    await within(this.context.host, WITHDRAWAL_MS, tidy()).catch(() => {});
  }

  private async look(): Promise<void> {
    const { host, broker, leaseMs } = this.context;
    if (!this.requests.listening) {
      await this.requests.listen();
      this.clearedAt = -Infinity;
    }
    const found = await ensureQueue(this.context, this.queue);
    const { waiting, consumers } = found ?? { waiting: 0, consumers: 0 };
    const { alarm } = broker.status();
    const now = host.elapsed();
    if (alarm !== undefined) this.setTrouble(`RabbitMQ takes no requests under an alarm (${alarm}).`);
    else this.setTrouble(consumers > 0 ? undefined : `Its AMQP queue ${quote(this.queue)} has no consumer. Start one.`);

    // What a consumer gives back as it leaves keeps its first expiry.
    if (consumers < this.consumers) this.requests.doubtAll();
    this.consumers = consumers;
    if (consumers > 0) this.consumedAt = now;
    // A consumer that has cancelled may still be finishing what it has, so that gets one more lease.
    if (!found || now - this.consumedAt > leaseMs) this.requests.releaseAll();
    if (waiting === 0) {
      this.noteCleared(now);
      this.foreign = false;
    } else if (consumers === 0 || now - this.clearedAt > leaseMs / 2) {
      await this.withdraw(waiting);
    }
    if (this.trouble === undefined) this.requests.repeatExpired();
  }

  private noteCleared(at: number): void {
    const { host, leaseMs } = this.context;
    if (host.elapsed() - this.clearedAt > leaseMs) this.requests.doubtAll();
    this.clearedAt = at;
  }

  /**
   * Takes waiting requests off the queue, and tells the bridge that sent each. One that still wants its request sends it
   * again. So a request whose lease is renewed does not expire while it waits, and one whose lease has ended goes.
   */
  private async withdraw(count: number): Promise<void> {
    const { host, broker } = this.context;
    const queues = plainQueues(this.context);
    if (this.foreign || broker.status().alarm !== undefined) return;
    const startedAt = host.elapsed();
    const told: Promise<void>[] = [];
    let held = 0;
    for (let left = count; left > 0 && !this.foreign; left--) {
      if (held > WITHDRAWN_BYTES) await within(host, WITHDRAWAL_MS, Promise.all(told));
      if (held > WITHDRAWN_BYTES) return;
      const request = await queues.take(this.queue);
      if (!request) break;
      if (isRequest(request)) {
        const sent = queues.send(request.properties.replyTo as string, withdrawalOf(request));
        const bytes = request.body.length;
        held += bytes;
        told.push(
          sent.then(request.ack, request.giveBack).then(() => {
            held -= bytes;
          }),
        );
      } else {
        request.giveBack();
        this.foreign = true;
        host.log.warn({ amqpQueue: this.queue }, "The AMQP queue holds a message that no bridge sent");
      }
    }
    await within(host, WITHDRAWAL_MS, Promise.all(told));
    this.noteCleared(startedAt);
  }

  private setTrouble(trouble: string | undefined): void {
    if (trouble === this.trouble) return;
    this.trouble = trouble;
    this.onTrouble();
  }
}
