import assert from "node:assert/strict";
import { MongoClient } from "mongodb";
import { fromRun } from "../../../dist/store/mongo/documents.js";
import { QUEUE, startProduct } from "../product.js";
import * as tools from "./tools.js";

const SMALL = 1000;
const LARGE = tools.sized(1_000_000);
const HOUR_MS = 3_600_000;
const BATCH = 10_000;
/** Of each kind, at either size, so that both fill a page and most of the large namespace does not match. */
const WANTED = 200;

export const title = `Finding among ${tools.whole(LARGE)} closed runs against ${tools.whole(SMALL)}`;

const SEARCHES = {
  "The first page by tag": { tags: { customer: "wanted" } },
  "The first page by build": { build: "wanted" },
  "The first page of the last hour's failures": { status: "failed", since: "1h" },
};

/** The wanted runs lie evenly among the ids. Of the rest, half have tags, a tenth failed earlier, and some are recent. */
function closedRun(n, size, now) {
  const place = n % Math.floor(size / WANTED);
  const workflowId = `order-${String(n).padStart(7, "0")}`;
  const failed = place === 2 || n % 10 === 9;
  const recent = place === 2 || n % 20 === 7;
  const closedAt = Math.round(now - (recent ? (n / size) * 0.5 : 2 + (n / size) * 600) * HOUR_MS);
  const tags = place === 0 ? { customer: "wanted" } : n % 2 ? { customer: `c-${n % 50_000}` } : undefined;
  const pin = { family: `v${n % 20}`, pinnedBy: "fleet" };
  return fromRun({
    ...{ workflowId, runId: `r${n}`, kind: "workflow", type: "order", queue: QUEUE, ...pin, tags, closedAt },
    start: { at: closedAt - 1000, origin: "start", chainId: `r${n}`, attempt: 1, ...pin, tags },
    builds: [place === 1 ? "wanted" : pin.family],
    ...(failed
      ? { status: "failed", error: { name: "ActivityError", message: "The carrier is down.", activity: "ship" } }
      : { status: "completed", result: "1" }),
  });
}

export async function run(stage) {
  const { app, mongoUrl } = await startProduct(stage);
  const client = await MongoClient.connect(mongoUrl, { ignoreUndefined: true });
  stage.defer(() => client.close());
  const runs = client.db("kinroute").collection("default.runs");
  await tools.until(() => runs.indexExists(["tagged", "built", "unsuccessful"]));

  async function among(size) {
    await runs.deleteMany({});
    const now = Date.now();
    await tools.repeat(Math.ceil(size / BATCH), 2, (batch) => {
      const length = Math.min(BATCH, size - batch * BATCH);
      return runs.insertMany(Array.from({ length }, (_, n) => closedRun(batch * BATCH + n, size, now)));
    });
    const times = [];
    for (const selection of Object.values(SEARCHES)) {
      const page = () => tools.timeMs(async () => assert.equal((await app.ops.runs(selection)).runs.length, 100));
      await tools.medianOf(20, page);
      times.push(await tools.medianOf(21, page));
    }
    return times;
  }
  // A cold process would make the small namespace look slow.
  await among(SMALL);
  const [small, large] = [await among(SMALL), await among(LARGE)];
  return Object.keys(SEARCHES).map((what, at) => tools.growth(what, small[at], large[at], 10));
}
