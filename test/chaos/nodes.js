import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { freePort } from "../../dist/dev/ports.js";
import { failure, isAlive } from "../../dist/dev/process.js";

/** The nodes of one service, not yet started. Each keeps its port and its proxy through restarts. */
export async function planNodes(trial, scheme, start, epmd) {
  const proxies = fork(new URL("proxies.js", import.meta.url), { detached: true });
  trial.defer(() => proxies.kill());
  async function startProxy(target) {
    proxies.send({ target });
    const [url] = await once(proxies, "message");
    const actions = ["cut", "down", "up", "freeze", "thaw"];
    return {
      url,
      ...Object.fromEntries(actions.map((action) => [action, (...args) => proxies.send({ target, action, args })])),
    };
  }

  const nodes = [];
  while (nodes.length < trial.options.nodes) {
    const name = `${scheme}${nodes.length + 1}`;
    const port = await freePort();
    const node = {
      name,
      port,
      relay: epmd && (await startProxy(`epmd://${name}@127.0.0.1:${epmd.port}`)),
      proxy: await startProxy(`${scheme}://127.0.0.1:${port}`),
      async start() {
        const started = await start(node);
        node.process = started;
        started.exited.then((code) => {
          if (node.process !== started) return;
          const log = join(trial.dir, name, scheme === "amqp" ? "rabbitmq.log" : "mongod.log");
          trial.violate("crash", failure(`${name} ended by itself, with ${code ?? "a signal"}:`, log).message);
        });
      },
      async kill() {
        const { pid, exited } = node.process;
        node.process = undefined;
        if (isAlive(pid)) process.kill(pid, "SIGKILL");
        await exited;
      },
    };
    trial.defer(() => node.process && node.kill());
    nodes.push(node);
  }
  return nodes;
}

/** Silences the links between one node and the others until `meanwhile` ends. `link(action, from, to)` acts on one. */
export async function isolate(nodes, node, link, meanwhile) {
  function all(action) {
    for (const other of nodes.filter((each) => each !== node)) {
      link(action, node, other);
      link(action, other, node);
    }
  }
  all("freeze");
  await meanwhile();
  all("thaw");
}
