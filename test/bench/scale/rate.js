import { paced } from "../definitions.js";
import { QUEUE, startProduct } from "../product.js";
import { format } from "../report.js";
import * as tools from "./tools.js";

const { count, perMs } = paced.policy.limit.rate;
const PERIODS = Math.max(10, tools.sized(60));
/** Left out at the start, where the work is still arriving. */
const SKIPPED = 3 * count;

export const title = `A limit of ${count} a second under a backlog, over two workers`;

export async function run(stage) {
  const product = await startProduct(stage);
  await Promise.all([product.worker(), product.worker()]);
  const start = () => product.app.start(paced, undefined, { queue: QUEUE });
  const runs = await Promise.all(Array.from({ length: SKIPPED + (PERIODS + 1) * count }, start));
  const times = [];
  for (const started of runs) times.push(await started.result());

  const begun = times.sort((a, b) => a - b).slice(SKIPPED);
  const used = (PERIODS * perMs) / (begun.at(-1) - begun[count - 1]);
  return [
    {
      what: "Share of the rate used",
      figure: `${format(100 * used)} %`,
      must: "90 to 100 %",
      held: used >= 0.9 && used <= 1,
    },
  ];
}
