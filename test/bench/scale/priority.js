import { setTimeout as sleep } from "node:timers/promises";
import { defineActivity } from "../../../dist/index.js";
import { QUEUE, startProduct } from "../product.js";
import { format } from "../report.js";
import * as tools from "./tools.js";

const COUNT = tools.sized(20_000);
const SLOTS = 10;
const WORK_MS = 200;
const MOST_PASSED = 2 * SLOTS;

export const title = `A high-priority task behind ${tools.whole(COUNT)} starts, on ${SLOTS} slots`;

export async function run(stage) {
  const { app } = await startProduct(stage);
  let begun = 0;
  const job = defineActivity({ name: "job", run: () => sleep(WORK_MS, begun++) });
  const start = (priority) => app.start(job, undefined, { queue: QUEUE, family: "live", priority });
  await tools.repeat(COUNT, 200, () => start("normal"));
  const worker = await app.startWorker({ queue: QUEUE, buildId: "live", activities: [job], concurrency: SLOTS });
  await tools.until(() => begun > SLOTS);

  async function passed(what) {
    const run = await start("high");
    const before = begun;
    const count = Math.max(0, (await run.result()) - before);
    const figure = `${format(count)} tasks, with ${tools.whole(Math.max(0, COUNT - begun))} left waiting`;
    return { what, figure, must: `at most ${MOST_PASSED}`, held: count <= MOST_PASSED && begun < COUNT };
  }
  const rows = [await passed("Begun before the first, which makes its queue"), await passed("Begun before the second")];
  await worker.stop();
  return rows;
}
