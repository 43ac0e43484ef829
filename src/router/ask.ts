// Has the code that is really deployed replay runs.
import type { Fleet } from "../core/coverage.js";
import { formatOf } from "../core/format.js";
import type { Run } from "../core/model.js";
import { type Audience, describeAudience, respondents, workersWith } from "../core/respondents.js";
import { GONE, isHindrance, lacksType, nothingToReplay, type Verdict } from "../workflow/verdict.js";
import { HISTORIES_AT_ONCE, readRuns } from "./histories.js";
import type { RunToReplay } from "./questions.js";
import type { Router } from "./router.js";

/**
 * A verdict for each run, in order. Any active build of a family may get a run, so each is asked and all must agree.
 * For the run of a single activity it is enough that a worker has the type, and no length is verified.
 * Rejects with `no_compatible_worker` if nobody can be asked.
 */
export async function replayOnWorkers(router: Router, audience: Audience, runs: RunToReplay[]): Promise<Verdict[]> {
  const verdicts = runs.map((): Verdict => GONE);
  for (let from = 0; from < runs.length; from += HISTORIES_AT_ONCE) {
    const some = runs.slice(from, from + HISTORIES_AT_ONCE);
    const [fleet, records] = await Promise.all([
      router.registry.fleet(),
      readRuns(router.context.store, some, "heads"),
    ]);
    const groups = new Map<string, { run: Run; places: number[] }>();
    for (const [at, run] of records.entries()) {
      if (!run) continue;
      const key = `${run.kind}\n${run.type}\n${formatOf(run)}`;
      groups.set(key, { run, places: [...(groups.get(key)?.places ?? []), from + at] });
    }
    for (const { run, places } of groups.values()) {
      const alike = places.map((place) => runs[place] as RunToReplay);
      const answers = await replayAlike(router, fleet, audience, run, alike);
      for (const [at, place] of places.entries()) verdicts[place] = answers[at] as Verdict;
    }
  }
  return verdicts;
}

/** For runs of the same kind, type and format as `run`. */
async function replayAlike(
  { questions }: Router,
  fleet: Fleet,
  audience: Audience,
  run: Run,
  alike: RunToReplay[],
): Promise<Verdict[]> {
  const builds =
    run.kind === "activity" ? workersWith(fleet, audience, run) : respondents(fleet, audience, "replay", run);
  if (builds.length === 0)
    return alike.map(() => lacksType(`No live worker of ${describeAudience(audience)} defines`, run));
  if (run.kind === "activity") return alike.map(({ length = 1 }) => nothingToReplay(length));
  const runs = alike.map(({ workflowId, runId, length }) => ({ workflowId, runId, length }));
  const answers = await Promise.all(builds.map((workers) => questions.ask(audience, workers, "replay", { runs })));
  return runs.map((_, at) => answers.map((verdicts) => verdicts[at] as Verdict).reduce(weaker));
}

function weaker(a: Verdict, b: Verdict): Verdict {
  return isHindrance(a) || (!isHindrance(b) && a.length <= b.length) ? a : b;
}
