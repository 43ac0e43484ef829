// A simulated process: its own host, and its own unreliable connections to the shared store and broker.
import { LRUCache } from "lru-cache";
import { CODE_OF_FAMILY } from "../checker/workload.js";

/** No request spends longer than this on its way. */
export const LATEST_MS = 3000;
/** How far a process's reading of the store's clock may be off. */
export const SKEW_MS = 20;
const FLAKY_RATE = 0.3;

/** MongoDB reads a list of ids document by document, not at one instant. */
const TORN_READS = ["runs", "tasks"];

function cachesIn(router) {
  const parts = new Set([router]);
  for (const part of parts) {
    if (part instanceof LRUCache || part === router.context) continue;
    for (const each of Object.values(part)) if (each instanceof Object) parts.add(each);
  }
  return [...parts].filter((part) => part instanceof LRUCache);
}

export class Process {
  dead = false;
  frozenUntil = 0;
  /** Until then, none of its calls reaches the store. */
  cutOffUntil = 0;
  /** Called once, somewhere on the way of its next commit. */
  trap;
  #scene;
  #world;
  #onDeath = new Set();
  #connection;
  #consumers = new Set();
  #listeners = [];
  #lastArrival = 0;
  #caches;

  constructor(scene, name) {
    const { world } = scene;
    this.#scene = scene;
    this.#world = world;
    this.name = name;
    this.#connection = scene.exchange.connect();
    let ids = 0;
    const log = (fields, message) => scene.logged(name, message, fields);
    this.host = {
      elapsed: () => world.now,
      after: (ms, run) => world.after(ms, run, this),
      soon: (run) => {
        if (this.app && world.chance(scene.faults.evictions)) this.#evict();
        world.after(0, run, this);
      },
      random: world.random,
      id: () => `${Math.floor(world.now).toString(36)}${name}x${ids++}`,
      log: { info() {}, warn: log, error: log },
    };
    this.store = this.#store();
    this.broker = this.#broker();
  }

  sleep = (ms) => this.#world.sleep(ms, this);

  /** What it has sent still arrives. The broker takes a while to notice. */
  crash() {
    this.dead = true;
    this.#world.after(this.#scene.latency(), () => this.#connection?.close());
    for (const reject of this.#onDeath) reject(this.#scene.outage);
  }

  freeze(ms) {
    this.frozenUntil = Math.max(this.frozenUntil, this.#world.now + ms);
  }

  /** For a caller outside the process, who sees an error if it dies. */
  serve(call) {
    return new Promise((resolve, reject) => {
      if (this.dead) return reject(this.#scene.outage);
      this.#onDeath.add(reject);
      const run = async () => call(this.app);
      this.host.soon(() =>
        run()
          .then(resolve, reject)
          .finally(() => this.#onDeath.delete(reject)),
      );
    });
  }

  /** Sends `apply` across the network. It may fail before it arrives, after it took effect, or while on its way. */
  call(apply, { method, reachable = true, onWay } = {}) {
    const world = this.#world;
    const scene = this.#scene;
    return new Promise((resolve, reject) => {
      const reply = (settle) => void world.after(scene.latency(method), settle, this);
      const fail = () => reply(() => reject(this.#scene.outage));
      const rate = method && method === scene.faults.flaky ? FLAKY_RATE : scene.faults.calls;
      const fault = world.chance(rate) && world.pick(["refused", "reply lost", "late"]);
      if (fault) scene.count(`call ${fault}`);
      if (!reachable || fault === "refused" || fault === "late") fail();
      if (!reachable || fault === "refused") return;
      world.after(fault === "late" ? world.random() ** 2 * LATEST_MS : scene.latency(method), () => {
        apply().then(
          (value) => (fault ? fail() : reply(() => resolve(value))),
          (error) => reply(() => reject(error)),
        );
        onWay?.();
      });
    });
  }

  /** Its unacknowledged hints go back to their queues, and its consumers are told. */
  disconnect(ms) {
    if (!this.#connection) return;
    void this.#connection.close();
    this.#connection = undefined;
    for (const lose of this.#consumers) lose();
    this.host.after(ms, () => {
      this.#connection = this.#scene.exchange.connect();
      for (const listener of this.#listeners) void this.#connection.listen(...listener);
    });
  }

  /** Empties some of the router's caches, as a load larger than any seed's would. */
  #evict() {
    this.#caches ??= cachesIn(this.app.router);
    for (const cache of this.#caches) if (this.#world.chance(0.5)) cache.clear();
    this.#scene.count("eviction");
  }

  #store() {
    const world = this.#world;
    const scene = this.#scene;
    const { store } = scene;
    const skewMs = (2 * world.random() - 1) * scene.plan.skewMs;
    const send = (method, apply, onWay) =>
      this.call(apply, { method, reachable: world.now >= this.cutOffUntil, onWay });
    const wrapped = {};
    for (const method of Object.getOwnPropertyNames(Object.getPrototypeOf(store))) {
      wrapped[method] = (...args) => send(method, () => store[method](...args));
    }
    for (const method of TORN_READS) {
      const read = wrapped[method];
      wrapped[method] = async (ids, ...rest) => {
        const unique = [...new Set(ids)];
        if (unique.length < 2 || world.chance(0.7)) return read(ids, ...rest);
        const half = unique.length >> 1;
        return (await Promise.all([read(unique.slice(0, half), ...rest), read(unique.slice(half), ...rest)])).flat();
      };
    }
    const apply = async (commit) => {
      // As when another transaction holds one of its documents.
      if (world.chance(scene.faults.conflicts) || !(await store.commit(commit))) return false;
      scene.committed(commit, this);
      return true;
    };
    wrapped.commit = async (commit) => {
      // MongoDB is not asked about an empty commit, so that one cannot fail.
      if (Object.values(commit).every((list) => list.length === 0)) return true;
      const { trap } = this;
      this.trap = undefined;
      const early = trap && world.chance(0.5);
      if (early) {
        trap();
        await this.sleep(0);
      }
      return send("commit", () => apply(commit), early ? undefined : trap);
    };
    return { ...wrapped, now: () => Math.floor(world.now + skewMs) };
  }

  /** What the broker sends to one client arrives in order. */
  #arrive(run) {
    this.#lastArrival = Math.max(this.#lastArrival + 0.001, this.#world.now + this.#scene.latency());
    this.host.after(this.#lastArrival - this.#world.now, run);
  }

  #broker() {
    const world = this.#world;
    const scene = this.#scene;
    const send = (apply) => {
      const connection = this.#connection;
      return this.call(() => apply(connection), { reachable: connection !== undefined });
    };
    return {
      queueName: this.#connection.queueName,
      declare: (route) => send((broker) => broker.declare(route)),
      remove: (route) => send((broker) => broker.remove(route)),
      depth: (lane) => send((broker) => broker.depth(lane)),
      publish: (hints) => send((broker) => broker.publish(hints.filter((hint) => !this.#mishandle(hint)))),
      consume: (lane, consumer) => this.#consume(lane, consumer),
      announce: (topic, items) => {
        const connection = this.#connection;
        if (!world.chance(scene.faults.hints)) world.after(scene.latency(), () => connection?.announce(topic, items));
      },
      listen: async (topic, onNotice) => {
        this.#listeners.push([topic, (items) => this.#arrive(() => onNotice(items))]);
        await this.#connection?.listen(...this.#listeners.at(-1));
      },
      status: () => ({ connected: this.#connection !== undefined }),
      close: async () => this.#connection?.close(),
    };
  }

  /** Says whether the hint is kept from its queue for now. The publisher is told that all went well. */
  #mishandle(hint) {
    const world = this.#world;
    const scene = this.#scene;
    if (!world.chance(scene.faults.hints)) return false;
    const fault = world.pick(["dropped", "doubled", "overtaken", "misrouted"]);
    scene.count(`hint ${fault}`);
    const family = fault === "misrouted" ? world.pick(Object.keys(CODE_OF_FAMILY)) : hint.family;
    const copy = () => scene.exchange.connect().publish([{ ...hint, family }]);
    if (fault !== "dropped") world.after(world.random() ** 4 * LATEST_MS, copy);
    return fault !== "doubled";
  }

  async #consume(lane, consumer) {
    const world = this.#world;
    const scene = this.#scene;
    const connection = this.#connection;
    await this.sleep(scene.latency());
    if (!connection || world.chance(scene.faults.calls)) throw scene.outage;
    const lose = () => this.#consumers.delete(lose) && this.#arrive(() => consumer.onLost());
    const later = (settle) => () => void world.after(scene.latency(), settle);
    const cancel = await connection.consume(lane, {
      prefetch: consumer.prefetch,
      onDelivery: ({ redelivered, ack, giveBack, ...sent }) => {
        // As after another consumer held it. A workflow task is then decided under a lease, not within its claim.
        redelivered ||= world.chance(scene.faults.redeliveries);
        this.#arrive(() => consumer.onDelivery({ ...sent, redelivered, ack: later(ack), giveBack: later(giveBack) }));
      },
      onLost: lose,
    });
    this.#consumers.add(lose);
    await this.sleep(scene.latency());
    return async () => {
      this.#consumers.delete(lose);
      await world.sleep(scene.latency());
      await cancel();
      await new Promise((resolve) => this.#arrive(resolve));
    };
  }
}
