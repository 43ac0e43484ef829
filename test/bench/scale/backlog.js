import { emptyCommit } from "../../../dist/core/commit.js";
import { Draft } from "../../../dist/core/draft.js";
import { beginRun } from "../../../dist/core/effects.js";
import { terminate } from "../../../dist/core/runs.js";
import { single } from "../definitions.js";
import { QUEUE, startProduct } from "../product.js";
import { format } from "../report.js";
import * as tools from "./tools.js";

const COUNT = tools.sized(1_000_000);
const BATCH = 1000;

export const title = `${tools.whole(COUNT)} blocked tasks and as many closed runs`;

/** Made by the product's own rules, but opened and closed in one commit. */
function addClosedRuns({ store, host }, count) {
  const commit = emptyCommit();
  for (let left = count; left > 0; left--) {
    const draft = new Draft(store.now(), host, undefined, new Map());
    const runId = host.id();
    const spec = { workflowId: runId, runId, kind: "workflow", type: "chain", queue: QUEUE };
    terminate(draft, beginRun(draft, spec, { origin: "start", family: "live", pinnedBy: "fleet" }));
    draft.writeTo(commit);
  }
  return store.commit(commit);
}

export async function run(stage, repeats) {
  const product = await startProduct(stage);
  const { app } = product;
  const { context } = app.router;
  const [worker, server] = await Promise.all([product.worker(), product.serve()]);
  const block = (index) => app.start(single, "x".repeat(200), { queue: QUEUE, family: "old", id: `blocked-${index}` });
  const views = { status: "/api/fleet", explain: "/api/workflows/blocked-0", "/metrics": "/metrics" };
  async function measure() {
    const stopScraping = tools.scrape(server.url);
    const rate = await tools.workflowRate(product, repeats);
    stopScraping();
    const times = [];
    for (const path of Object.values(views)) {
      times.push(await tools.medianOf(51, () => tools.timeMs(() => tools.get(server.url + path))));
    }
    return { rate, times };
  }

  await block(0);
  const empty = await measure();
  stage.log("loading");
  await tools.repeat(Math.ceil(COUNT / BATCH), 2, () => addClosedRuns(context, BATCH));
  await tools.repeat(COUNT - 1, BATCH, (index) => block(index + 1));
  await app.router.dispatcher.idle();
  const hints = () => context.broker.depth({ kind: "activity", queue: QUEUE, family: "old" });
  const hintsBefore = await hints();
  const coldMs = await tools.timeMs(() => tools.get(server.url + views.status));
  const full = await measure();
  const hintsAfter = await hints();

  return [
    tools.keptRate("Another family's rate", empty.rate, full.rate),
    tools.memory("Peak memory", {
      worker: tools.peakMib(worker.pid),
      server: tools.peakMib(server.pid),
      client: tools.peakMib(process.pid),
    }),
    {
      what: "Hints of the backlog, before and after",
      figure: `${tools.whole(hintsBefore)} and ${tools.whole(hintsAfter)}`,
      must: "none published again",
      held: hintsAfter === hintsBefore && hintsAfter <= COUNT,
    },
    ...Object.keys(views).map((name, index) =>
      tools.growth(`\`${name}\` against an empty server`, empty.times[index], full.times[index], 10),
    ),
    { what: "`status`, cold", figure: `${format(coldMs)} ms` },
  ];
}
