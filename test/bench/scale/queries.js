import assert from "node:assert/strict";
import { join } from "node:path";
import { counted, position } from "../counted.js";
import { QUEUE, startProduct } from "../product.js";
import { format } from "../report.js";
import * as tools from "./tools.js";

const LONG = tools.sized(10_000);
const SAMPLES = 101;

export const title = `Queries of a warm run, after 1 step and after ${tools.whole(LONG)}`;

export async function run(stage) {
  const product = await startProduct(stage);
  const queue = `${QUEUE}-queries`;
  const module = join(import.meta.dirname, "../counted.js");
  const [, worker] = await Promise.all([product.worker(), product.launch(["worker", module, "--queue", queue])]);
  const typicalMs = async (work) => {
    await tools.repeat(SAMPLES, 1, work);
    return tools.medianOf(SAMPLES, () => tools.timeMs(work));
  };
  const loneMs = await typicalMs(() => product.workflow(0));

  const findings = [];
  for (const steps of [1, LONG]) {
    const run = await product.app.start(counted, steps, { queue });
    await tools.until(async () => (await run.query(position)) === steps);
    const queryMs = await typicalMs(async () => assert.equal(await run.query(position), steps));
    findings.push({
      what: `A query after ${tools.whole(steps)} of them`,
      figure: `${format(queryMs)} ms against ${format(loneMs)}`,
      must: "less than a lone workflow",
      held: queryMs < loneMs,
    });
  }
  return [...findings, tools.memory("Peak memory", { worker: tools.peakMib(worker.pid) })];
}
