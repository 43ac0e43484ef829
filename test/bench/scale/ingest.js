import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "amqplib";
import { QUEUE, startProduct } from "../product.js";
import { format } from "../report.js";
import { median } from "../statistics.js";

export const title = "Starts by `ingest`";

const RUNS = 20_000;
const IN_FLIGHT = 500;
const AMQP_QUEUE = "incoming";
const INPUT = "x".repeat(200);

/** Both sides start the same runs with no worker up. That of `ingest` includes publishing the messages. */
export async function run(stage, repeats) {
  const { app, launch, amqpUrl } = await startProduct(stage);
  const { store } = app.router.context;
  const client = await connect(amqpUrl, { noDelay: true });
  stage.defer(() => client.close());
  const channel = await client.createConfirmChannel();
  await channel.assertQueue(AMQP_QUEUE, { durable: true });
  await launch(["ingest", AMQP_QUEUE, "--start", "single", "--activity", "--queue", QUEUE]);

  async function byLibrary(ids) {
    const left = ids.values();
    const lane = async () => {
      for (const id of left) await app.start("single", INPUT, { queue: QUEUE, kind: "activity", id });
    };
    await Promise.all(Array.from({ length: IN_FLIGHT }, lane));
  }
  async function byIngest(ids) {
    const body = Buffer.from(JSON.stringify(INPUT));
    for (const messageId of ids) channel.sendToQueue(AMQP_QUEUE, body, { messageId, persistent: true });
    await channel.waitForConfirms();
    while ((await store.runs(ids.slice(-1))).length === 0) await sleep(10);
    const last = ids.slice(-IN_FLIGHT);
    while ((await store.runs(last)).length < last.length) await sleep(10);
  }
  async function rate(start, round) {
    const ids = Array.from({ length: RUNS }, (_, n) => `${start.name}-${round}-${n}`);
    const began = performance.now();
    await start(ids);
    const perSecond = (RUNS * 1000) / (performance.now() - began);
    const runs = await store.runs(ids);
    assert.equal(runs.filter(({ input }) => JSON.parse(input) === INPUT).length, RUNS);
    return perSecond;
  }

  const rounds = [];
  for (let round = 0; round <= repeats; round++)
    rounds.push([await rate(byLibrary, round), await rate(byIngest, round)]);
  // The first round is the warm-up.
  const [library, ingest] = [0, 1].map((side) => median(rounds.slice(1).map((rates) => rates[side])));
  return [
    { what: `\`app.start\`, ${IN_FLIGHT} in flight`, figure: `${format(library)} per second` },
    {
      what: "`ingest`",
      figure: `${format(ingest)} per second, ${format(ingest / library)} ×`,
      must: "at least 0.5 ×",
      held: ingest >= library / 2,
    },
  ];
}
