import { keyed } from "../definitions.js";
import { QUEUE, startProduct } from "../product.js";
import * as tools from "./tools.js";

const COUNT = tools.sized(100_000);
const OTHER_KEYS = 100;

export const title = `${tools.whole(COUNT)} tasks parked on one key`;

export async function run(stage, repeats) {
  const product = await startProduct(stage);
  const { app } = product;
  const [server, worker] = await Promise.all([product.serve(), product.worker()]);
  const stopScraping = tools.scrape(server.url);
  const onOtherKeys = { workflow: (n) => product.run(keyed, { key: n % OTHER_KEYS, answer: n + 3 }) };
  const alone = await tools.workflowRate(onOtherKeys, repeats);

  const { concurrency } = keyed.policy.limit;
  await tools.repeat(concurrency + COUNT, 500, () => app.start(keyed, { key: "stuck" }, { queue: QUEUE }));
  await tools.until(async () => (await app.ops.status()).routes[0].limitedTasks === COUNT);
  const beside = await tools.workflowRate(onOtherKeys, repeats);
  stopScraping();

  const leased = (await app.ops.tasks({ state: "leased" })).tasks.length;
  return [
    tools.keptRate(`The rate of ${OTHER_KEYS} other keys`, alone, beside),
    { what: "Running on that key", figure: `${leased}`, must: `${concurrency}`, held: leased === concurrency },
    tools.memory("Peak memory", { worker: tools.peakMib(worker.pid), server: tools.peakMib(server.pid) }),
  ];
}
