import { QUEUE } from "../checker/workload.js";
import { BRIDGES, INGESTS, SERVERS } from "./crew.js";
import { seeded } from "./trial.js";

async function kill({ trial, crew, app }, member, locked) {
  const at = Date.now();
  await crew.kill(member);
  if (!member.buildId) return;
  const { store } = app.router.context;
  const [leased, inTransaction] = await trial.insist(() =>
    Promise.all([
      store.findTasks({ state: "leased", workerId: member.name }, { limit: 1000 }),
      store.tasks(locked ?? []),
    ]),
  );
  // A task that loses a second lease is held back on purpose, in case it is what kills its workers.
  const tasks = [...leased, ...inTransaction].filter((task) => task.expiries === 0 && task.kind !== "message");
  const taskIds = [...new Set(tasks.map((task) => task.id))];
  trial.record({ type: "kill", workerId: member.name, at, inTransaction: locked !== undefined, taskIds });
}

/** The next fault does not wait for the thaw, which may come after the leases have gone to others. */
async function freeze({ trial, crew }, member) {
  trial.background(crew.freeze(member, trial.options.lease * (500 + 1000 * trial.random())));
}

const anyTime = (role, strike) => async (stage) => strike(stage, await stage.crew.victim(role));
const inTransaction = (role, strike) => (stage) =>
  stage.crew.inTransaction(role, (member, locked) => strike(stage, member, locked));

/** Holds the bytes for a moment first, so that requests and replies are lost with the connections. */
async function cut(trial, { proxy }) {
  proxy.freeze();
  await trial.sleep(500 * trial.random());
  proxy.cut();
  proxy.thaw();
}

async function killPrimary({ trial, mongo }) {
  const primary = await mongo.primary();
  await trial.outage(async () => {
    await primary.kill();
    // It stays away until another has been elected, and may then have writes to roll back.
    await (mongo.nodes.length > 1 ? mongo.primary() : primary.start().then(mongo.primary));
  });
  if (mongo.nodes.length > 1) await primary.start();
}

async function killLeader({ trial, rabbit }) {
  const leader = await rabbit.leaderOf(`.activity.${QUEUE}.`);
  const restart = () => leader.kill().then(leader.start);
  await (rabbit.nodes.length > 1 ? restart() : trial.outage(restart));
}

async function raiseAlarm({ trial, rabbit, app }) {
  const { ctl } = trial.pick(rabbit.nodes).process;
  await trial.outage(async () => {
    await ctl("set_vm_memory_high_watermark", "absolute", "1");
    await trial.until(() => app.router.context.broker.status().alarm);
    await trial.sleep(2000);
    await ctl("set_vm_memory_high_watermark", "0.6");
  });
}

/** Each kind, with how many of 100 faults it makes up. */
export const FAULTS = {
  "kill a worker": [11, anyTime("worker", kill)],
  "kill a worker inside a transaction": [11, inTransaction("worker", kill)],
  "freeze a worker": [6, anyTime("worker", freeze)],
  "freeze a worker inside a transaction": [6, inTransaction("worker", freeze)],
  "kill a server": [5, anyTime(SERVERS, kill)],
  "kill a server inside a transaction": [6, inTransaction(SERVERS, kill)],
  "freeze a server": [4, anyTime(SERVERS, freeze)],
  "freeze a server inside a transaction": [4, inTransaction(SERVERS, freeze)],
  "kill a bridge": [4, anyTime(BRIDGES, kill)],
  "freeze a bridge": [2, anyTime(BRIDGES, freeze)],
  "kill an ingest inside a transaction": [4, inTransaction(INGESTS, kill)],
  "cut the connections to the MongoDB primary": [12, async ({ trial, mongo }) => cut(trial, await mongo.primary())],
  "cut the connections to a RabbitMQ node": [11, ({ trial, rabbit }) => cut(trial, trial.pick(rabbit.nodes))],
  "kill the MongoDB primary": [5, killPrimary],
  "kill a queue's leader": [4, killLeader],
  "raise a memory alarm": [3, raiseAlarm],
  "wipe the broker": [2, ({ trial, rabbit, plain }) => plain.around(() => trial.outage(rabbit.wipe))],
};

/** The kinds of a trial's faults, in order. Each gets a place before any gets a second, and the rest go by share. */
export function planFaults({ faults, seed, only }) {
  const random = seeded(seed, "faults");
  const first = (entries) => entries.sort((a, b) => a.rank - b.rank).slice(0, faults);
  const ranked = Object.entries(FAULTS)
    .filter(([kind]) => kind.includes(only ?? ""))
    .flatMap(([kind, [share]]) => Array.from({ length: faults }, (_, n) => ({ kind, rank: n / share })));
  return first(first(ranked).map(({ kind }) => ({ kind, rank: random() }))).map(({ kind }) => kind);
}
