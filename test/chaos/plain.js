// The users' side of plain AMQP: a producer whose messages an ingest reads, and the consumer behind a bridge.
import { connect } from "amqplib";
import { RIGHT_VALUES } from "../checker/workload.js";

export const INCOMING = "incoming";
export const BRIDGE = { queue: "plain", amqpQueue: "requests" };
const SHARE_SENT_TWICE = 0.1;

export class PlainClients {
  #stage;
  /** Ids that were sent, and whose runs have not been seen yet. */
  #underWay = new Set();
  #paused = false;

  constructor(stage) {
    this.#stage = stage;
  }

  async declare() {
    const model = await connect(this.#stage.rabbit.nodes[0].proxy.url);
    const channel = await model.createChannel();
    await channel.assertQueue(INCOMING, { arguments: { "x-queue-type": "quorum" } });
    await model.close();
  }

  /** What a wipe takes from a user's own queue is RabbitMQ's loss, so that queue is emptied first. */
  async around(wipe) {
    this.#paused = true;
    await this.#stage.trial.until(() => this.#underWay.size === 0);
    await wipe();
    await this.declare();
    this.#paused = false;
  }

  /** Sends until it is confirmed, and then waits for the run. */
  async produce(id, input) {
    const { trial, app } = this.#stage;
    const message = { body: Buffer.from(JSON.stringify(input)), properties: { messageId: id, persistent: true } };
    const send = () => trial.until(() => trial.insist(() => this.#queues().send(INCOMING, message)));
    await trial.until(() => !this.#paused && this.#underWay.add(id));
    await send();
    trial.record({ type: "message", workflowId: id });
    if (trial.random() < SHARE_SENT_TWICE) await send();
    await trial.until(async () => (await trial.insist(() => app.router.context.store.runs([id]))).length > 0);
    this.#underWay.delete(id);
  }

  /** Its result names the request that it answers, so the checker can tell whose result was accepted. */
  async consume() {
    const { trial } = this.#stage;
    const answer = async ({ body, properties: { type, replyTo, correlationId }, ack }) => {
      const input = JSON.parse(body);
      await trial.sleep(input.ms);
      const result = { value: RIGHT_VALUES[type](input), answers: correlationId };
      const message = { body: Buffer.from(JSON.stringify({ result })), properties: { correlationId } };
      await trial.insist(() => this.#queues().send(replyTo, message));
      ack();
    };
    for (;;) {
      const subscription = await trial.insist(() =>
        this.#queues().subscribe(BRIDGE.amqpQueue, { prefetch: 32 }, (request) => trial.background(answer(request))),
      );
      await trial.until(() => !subscription.open);
    }
  }

  #queues() {
    return this.#stage.app.router.context.broker.plain();
  }
}
