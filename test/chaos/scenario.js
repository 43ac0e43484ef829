import { join } from "node:path";
import { connect } from "kinroute";
import { destination, pino } from "pino";
import { findBinaries } from "../../dist/dev/services.js";
import { check } from "../checker/check.js";
import { readStored, recordCommits } from "../checker/records.js";
import { BRIDGES, Crew, INGESTS, SERVERS } from "./crew.js";
import { FAULTS, kindsOn, planFaults } from "./faults.js";
import { runHttpWorker } from "./http-worker.js";
import { Load } from "./load.js";
import { startReplicaSet } from "./mongo.js";
import { PlainClients } from "./plain.js";
import { startCluster } from "./rabbit.js";
import { requeueDead, rollOut } from "./rollout.js";
import { summarise, takeovers } from "./takeover.js";

const BETWEEN_FAULTS_MS = 1000;
const STALL_MS = 180_000;
/** How far a process's reading of MongoDB's clock may be from this machine's. */
const CLOCK_SLACK_MS = 50;

export async function runScenario(trial) {
  const stage = await setUp(trial);
  const load = new Load(stage);
  const faults = [];
  const began = Date.now();
  await Promise.race([play(stage, load, faults), watch(stage, load)]);
  const seconds = Math.round((Date.now() - began) / 1000);
  trial.end();

  trial.log("Checking");
  await stage.crew.gather();
  await readStored(stage.app.router.context.store, trial.record);
  const { records, options } = trial;
  const boundMs = 2 * options.lease * 1000 + 10_000;
  const taken = takeovers(records, boundMs);
  const judged = taken.filter(({ inOutage }) => !inOutage);
  const count = (type) => records.filter((record) => record.type === type).length;
  return {
    ...options,
    versions: { mongodb: stage.mongo.version, rabbitmq: stage.rabbit.version, node: process.versions.node },
    seconds,
    load: load.figures,
    runs: count("start"),
    storedRuns: count("run"),
    messages: count("message"),
    executions: count("execution"),
    faults: Object.fromEntries(kindsOn(options.nodes).map((kind) => [kind, faults.filter((f) => f === kind).length])),
    violations: [...trial.violations, ...check(records, { slackMs: CLOCK_SLACK_MS })],
    takeover: {
      boundMs,
      atAnyTime: summarise(judged.filter(({ inTransaction }) => !inTransaction)),
      inTransaction: summarise(judged.filter(({ inTransaction }) => inTransaction)),
      inOutage: summarise(taken.filter(({ inOutage }) => inOutage)),
      late: judged.filter(({ ms }) => ms > boundMs),
    },
  };
}

async function setUp(trial) {
  const { nodes, lease } = trial.options;
  trial.log(`Starting MongoDB and RabbitMQ with ${nodes} ${nodes === 1 ? "node" : "nodes"} each, in ${trial.dir}`);
  const binaries = await findBinaries(trial.log);
  const [mongo, rabbit] = await Promise.all([startReplicaSet(trial, binaries), startCluster(trial, binaries)]);
  // Every client has every broker URL, and each begins with another.
  const urls = rabbit.nodes.map(({ proxy }) => proxy.url);
  const settings = (n) => ({
    mongoUrl: mongo.url,
    amqpUrl: urls.map((_, index) => urls[(index + n) % nodes]),
    namespace: "chaos",
    lease: `${lease}s`,
    workerTtl: `${lease}s`,
    retention: "30d",
  });
  const logger = pino({}, destination(join(trial.dir, "client.log")));
  const app = await trial.insist(() => connect({ ...settings(0), logger }));
  trial.defer(() => app.close());
  recordCommits(app.router.context.store, trial.record);

  const crew = new Crew(trial, settings);
  const plain = new PlainClients({ trial, rabbit, app });
  await plain.declare();
  await Promise.all([SERVERS, "b1", BRIDGES, INGESTS].map((group) => crew.add(group)));
  const stage = { trial, mongo, rabbit, app, crew, plain };
  trial.background(plain.consume());
  trial.background(runHttpWorker(stage));
  return stage;
}

/** The faults are spread over the runs, and the rollout over the faults. The load lasts until the faults are over. */
async function play(stage, load, faults) {
  const { trial, crew } = stage;
  const { options } = trial;
  async function inflict() {
    for (const kind of planFaults(options)) {
      await trial.until(() => load.started >= (options.runs * (faults.length + 0.5)) / options.faults);
      trial.log(`Fault ${faults.length + 1}: ${kind} (${load.started} runs started, ${load.open.size} open)`);
      await FAULTS[kind][1](stage);
      faults.push(kind);
      await trial.sleep(BETWEEN_FAULTS_MS);
    }
  }
  const reached = (share) => trial.until(() => faults.length >= share * options.faults);
  await Promise.all([
    inflict(),
    rollOut(stage, reached),
    load.run(() => faults.length === options.faults && load.started >= options.runs),
  ]);
  // A child may still be cleaning up after its parent has closed.
  const { store } = stage.app.router.context;
  const isQuiet = async () => (await store.findTasks({}, { limit: 1 })).length === 0;
  const deadline = Date.now() + STALL_MS;
  await trial.until(async () => Date.now() > deadline || (await trial.insist(isQuiet)));
  await crew.removeAll();
}

/** Ends a trial in which no run ends for minutes, and says what Kinroute gives as the reason. */
async function watch(stage, load) {
  const { trial, app } = stage;
  for (;;) {
    await trial.sleep(3000);
    await requeueDead(stage);
    const isDraining = load.over && load.open.size > 0;
    if (load.started >= trial.options.runs && !isDraining && Date.now() - trial.loggedAt > 2 * STALL_MS) {
      return trial.violate("stall", "The last fault, or the next step of the rollout, does not end.");
    }
    const [id] = load.open;
    if (id && Date.now() - load.lastEndAt > STALL_MS) {
      const diagnosis = await app.ops.explain(id).then((run) => JSON.stringify(run.diagnosis), String);
      return trial.violate("stall", `No run has ended for ${STALL_MS / 1000} s. The oldest, ${id}: ${diagnosis}`);
    }
  }
}
