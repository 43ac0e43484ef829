import { z } from "zod";
import { KinrouteError } from "../core/errors.js";
import type { AuditEntry } from "../core/model.js";
import type { Call } from "./command.js";
import { count, text, time, view } from "./schema.js";

export const AuditView = view("AuditEntry", {
  at: time,
  action: text,
  source: text,
  request: z.record(text, z.unknown()),
  /** The runs, tasks or builds that it changed. */
  count,
  /** `done`, `interrupted`, `refused`, an error's code, or `unfinished` while it runs and if its process was killed. */
  outcome: text,
});
export type AuditView = z.infer<typeof AuditView>;

export function auditView({ at, action, source, request, count, outcome = "unfinished" }: AuditEntry): AuditView {
  return { at: new Date(at), action, source, request: JSON.parse(request), count, outcome };
}

const IDS_KEPT = 100;

/** Names are short by their own rule; an operator's message and a list of ids are not. */
function clip(key: string, value: unknown): unknown {
  if (key === "message") return String(value).slice(0, 200);
  const more = Array.isArray(value) ? value.length - IDS_KEPT : 0;
  return more > 0 ? [...(value as unknown[]).slice(0, IDS_KEPT), `and ${more} more`] : value;
}

/** The entry is written first, so that an action is on record even if its process dies halfway. */
export async function audited<T>(
  call: Call,
  { action, source, request }: Pick<AuditView, "action" | "source" | "request">,
  perform: () => Promise<T>,
): Promise<T> {
  const { store, host } = call.router.context;
  const at = store.now();
  const id = String(at).padStart(15, "0") + host.id();
  const entry = { id, at, action, source, request: JSON.stringify(request, clip), count: 0 };
  await store.saveAudit(entry);
  call.entry = entry;
  let outcome = "error";
  try {
    const result = await perform();
    outcome = call.signal?.aborted ? "interrupted" : call.refused ? "refused" : "done";
    return result;
  } catch (error) {
    if (error instanceof KinrouteError) outcome = error.code === "cancelled" ? "interrupted" : error.code;
    throw error;
  } finally {
    // The action stands either way, so its caller must not be told that it failed.
    await store.saveAudit({ ...entry, count: call.count, outcome }).catch(() => {});
  }
}
