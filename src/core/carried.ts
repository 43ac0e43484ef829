// What a reset run knows of the steps that its predecessor made after the cut, in case the code makes them again.
import { createHash } from "node:crypto";
import type { StepCarried } from "./events.js";
import type { PastStep, ResetPlan } from "./reset-plan.js";
import type { RunState } from "./run-state.js";
import { type Command, inputOf, keyOf, kindOf } from "./steps/index.js";

type Likeness = Pick<StepCarried, "call" | "digest">;

function likenessOf(command: Command): Likeness {
  const hash = createHash("sha256").update(inputOf(command) ?? "");
  return { call: keyOf(command), digest: hash.digest("base64url") };
}

const keyOfLikeness = ({ call, digest }: Likeness): string => `${call}${digest}`;

export function stepsToCarry(old: RunState, { steps, cut, byDefault }: ResetPlan): StepCarried[] {
  const later = steps.filter(({ index, fate, command }) => index >= cut && (fate === "kept" || kindOf(command).isWork));
  const all = later.map((past) => carry(old, past, cut));
  const wanted = new Set(all.filter((_, at) => later[at]?.fate !== "again").map(keyOfLikeness));
  // One that begins anew is carried empty where it would otherwise take what is meant for a step just like it.
  const own = new Map(all.filter((step) => wanted.has(keyOfLikeness(step))).map((step) => [step.was, step]));
  // An earlier reset may have brought steps that the code had not come to.
  const unused = [...old.carried.values()].filter(({ was, outcome }) => !own.has(was) && (byDefault || !outcome));
  return [...own.values(), ...unused];
}

function carry(old: RunState, { command, fate, outcome, decision }: PastStep, cut: number): StepCarried {
  const kind = kindOf(command);
  return {
    type: "step_carried",
    was: command.step,
    ...likenessOf(command),
    anyInput: (fate === "kept" && decision === cut) || undefined,
    // A timer that is made again is due when the code says, since the live workflow already counts on that.
    fields: kind.isWork && fate !== "again" ? kind.inherit(command, old) : {},
    outcome: fate === "kept" ? outcome : undefined,
  };
}

/** What each command of a decision takes over. Parallel branches may come in another order this time. */
export function matchCarried({ carried }: RunState, commands: Command[]): Map<Command, StepCarried> {
  const matches = new Map<Command, StepCarried>();
  if (carried.size === 0) return matches;
  const free = new Set(carried.values());
  const alike = new Map<string, StepCarried[]>();
  for (const step of [...free].reverse()) {
    const key = keyOfLikeness(step);
    if (!alike.get(key)?.push(step)) alike.set(key, [step]);
  }

  const inPlace = (number: number, { call, digest }: Likeness, anyInput = false): StepCarried | undefined => {
    const step = carried.get(number);
    return step?.call === call && (anyInput ? step.anyInput : step.digest === digest) ? step : undefined;
  };
  const elsewhere = (_: number, likeness: Likeness): StepCarried | undefined => {
    const steps = alike.get(keyOfLikeness(likeness)) ?? [];
    while (steps.length > 0 && !free.has(steps.at(-1) as StepCarried)) steps.pop();
    return steps.at(-1);
  };
  const withOtherInput = (number: number, likeness: Likeness): StepCarried | undefined =>
    inPlace(number, likeness, true);

  const made = commands.map((command) => [command, likenessOf(command)] as const);
  for (const find of [inPlace, elsewhere, withOtherInput]) {
    for (const [command, likeness] of made) {
      const step = matches.has(command) ? undefined : find(command.step, likeness);
      if (step && free.delete(step)) matches.set(command, step);
    }
  }
  return matches;
}
