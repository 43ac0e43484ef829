// Loads the built product, whole or as a copy with one guard taken out. The product itself has no such switch.
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const MODULES = [
  "app/app",
  "app/settings",
  "broker/memory/index",
  "core/errors",
  "core/format",
  "ops/start-request",
  "store/memory/index",
];

/** The file under dist, the expression, and what takes its place. */
export const GUARDS = {
  family: ["core/admission.js", "!supports(worker, lane.family)", "false"],
  fence: ["core/tasks.js", '"leased" && isLeaseOf(task.lease, owner)', '"leased"'],
  drain: ["core/admission.js", 'workerStatus(member, now) === "draining"', "false"],
  hints: ["core/tasks.js", 'task.state === "ready" && task.at <= lostBefore', "false"],
  format: ["router/writer.js", "this.requireFormat(call.operation, draft);", ""],
  // A cancellation waits for work, and spares clean-up. A signal goes only to a wait that is awaited, or is counted.
  patience: ["core/tasks.js", 'if (task?.state !== "leased")', "if (true)"],
  cleanup: ["workflow/execution.js", "this.cancellation.spares(command)", "false"],
  awaited: ["workflow/inbox.js", "if (reader.isAwaited())", "if (true)"],
  unread: ["core/runs.js", "!next && state.unreadSignals.length", "false"],
  // A pause holds, is sharp, and strands nothing. A limit holds, also between processes, and its permits come back.
  pause: ["core/parking.js", "findPause(queue, task, draft.now)", "undefined"],
  sharp: ["ops/commands/parking.js", "await registry.replaceEpochs(queue);", ""],
  gates: ["router/sweeper.js", "parking.openGates()", "false"],
  permit: ["core/parking.js", "draft.gates.add(gate);", ""],
  leak: ["core/permits.js", "concurrency - gate.leased", "concurrency - gate.leased - Math.min(gate.version, 1)"],
  // A reset keeps results, keys, signals and children. A patch keeps its answer.
  kept: ["core/carried.js", 'fate === "kept" ? outcome : undefined', "undefined"],
  branches: ["core/reset-plan.js", "failed && !wentOn", "failed"],
  key: ["core/steps/activity.js", "key ?? from.taskId(step)", "undefined"],
  resent: ["core/reset.js", 'event.type === "signal_received"', "false"],
  adopted: ["core/reset.js", "if (!isOwn)", "if (false)"],
  patch: ["workflow/ledger.js", "this.precedent?.patches.includes(name) ?? true", "true"],
  taken: ["router/schedules.js", "draft.schedules.push(", "Array.of("],
  revision: ["store/memory/index.js", "this.#schedules.get(schedule.id)?.revision === was", "true"],
  overlap: ["router/schedules.js", " || moment.busy", ""],
  // Narrower ones: the wait that makes a drain sharp, one lease at a time, a repeated signal, a continuation's family.
  epoch: ["ops/commands/rollouts.js", "await call.router.registry.replaceEpochs(queue, buildId)", ""],
  lease: ["core/tasks.js", '(task.state === "ready" ? undefined', '(task.state !== "delayed" ? undefined'],
  receipt: ["core/signals.js", "if (sent.requestId)", "if (false)"],
  carry: ["core/decisions.js", "closed.mailbox.unread", "closed.unreadSignals"],
  update: ["router/updates.js", "draft.receipts.add(receipt);", ""],
  pin: ["core/decisions.js", "end.upgrade ? {", 'true ? { family: "f2",'],
};

/** What makes a copy the next release. */
const NEXT_FORMAT = ["core/format.js", "export const FORMAT = ", "export const FORMAT = 1 + "];

const urlOf = (root, name) => pathToFileURL(join(root, "dist", `${name}.js`));

async function importFrom(root) {
  return Object.assign({}, ...(await Promise.all(MODULES.map((name) => import(urlOf(root, name))))));
}

async function importChanged(changes) {
  if (changes.length === 0) return importFrom(ROOT);
  const copy = mkdtempSync(join(tmpdir(), "kinroute-guard-"));
  try {
    for (const name of ["dist", "package.json"]) cpSync(join(ROOT, name), join(copy, name), { recursive: true });
    symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"), "junction");
    // The copies share a store and a broker, so each must know the errors of the others.
    writeFileSync(urlOf(copy, "core/errors"), `export * from "${urlOf(ROOT, "core/errors")}";`);
    for (const [file, expression, replacement] of changes) {
      const parts = readFileSync(join(copy, "dist", file), "utf8").split(expression);
      if (parts.length !== 2) throw new Error(`dist/${file} has ${parts.length - 1} of \`${expression}\`, not one.`);
      writeFileSync(join(copy, "dist", file), parts.join(replacement));
    }
    return await importFrom(copy);
  } finally {
    rmSync(copy, { recursive: true });
  }
}

/** `later` is the same code with the next format, and stands for a later release. */
export async function loadProduct(without) {
  const changes = without === undefined ? [] : [GUARDS[without]];
  return { ...(await importChanged(changes)), later: await importChanged([...changes, NEXT_FORMAT]) };
}
