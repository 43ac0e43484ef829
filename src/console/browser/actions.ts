// Drain, resume, promote and requeue. Each shows the server's dry run before it can be confirmed.
import type { BuildView } from "../../ops/fleet.js";
import type { Ops } from "../../ops/ops.js";
import type { BuildChange } from "../../ops/rollout.js";
import { ApiError, post, type Wire } from "./api.js";
import { type Route, shareBars } from "./coverage.js";
import { type Child, h, render } from "./dom.js";
import { button, callout, name, plural, words } from "./parts.js";

interface Action<Reply> {
  verb: string;
  subject: Child;
  about: string;
  field?: Child;
  send(dryRun: boolean): Promise<Reply>;
  effect(reply: Reply): Child;
  done(reply: Reply): string;
}

function confirm<Reply extends { warnings: string[] }>(action: Action<Reply>): void {
  const effect = h(".effect", { "aria-live": "polite" });
  const submit = h("button.primary", action.verb) as HTMLButtonElement;
  const cancel = button("Cancel", () => dialog.close());
  const form = h(
    "form",
    { oninput: preview, onsubmit: perform },
    h("h2", { id: "asked" }, action.verb, " ", action.subject),
    h("p", action.about),
    action.field,
    effect,
    h("footer", cancel, submit),
  ) as HTMLFormElement;
  const dialog = h("dialog", { "aria-labelledby": "asked", onclose: () => dialog.remove() }, form) as HTMLDialogElement;
  let latest = 0;

  async function preview(): Promise<void> {
    // An answer for a percent that has since been edited must not enable the button.
    const turn = ++latest;
    submit.disabled = true;
    const invalid = form.querySelector<HTMLInputElement>("input:invalid");
    if (invalid) return render(effect, callout("warn", invalid.validationMessage));
    if (!effect.firstChild) render(effect, h("p.waiting", "Working out the effect…"));
    try {
      const reply = await action.send(true);
      if (turn !== latest) return;
      render(
        effect,
        action.effect(reply),
        reply.warnings.map((warning) => callout("warn", warning)),
      );
      submit.disabled = false;
    } catch (error) {
      if (turn === latest) render(effect, callout("bad", (error as Error).message));
    }
  }

  async function perform(event: Event): Promise<void> {
    event.preventDefault();
    submit.disabled = true;
    try {
      const detail = action.done(await action.send(false));
      dialog.close();
      dispatchEvent(new CustomEvent("acted", { detail }));
    } catch (error) {
      const unsure = !(error instanceof ApiError && error.status >= 400 && error.status < 500);
      const advice = unsure && h("p", "It may have taken effect. Look before you try again.");
      render(effect, callout("bad", (error as Error).message, advice));
      // Someone who closed the dialog meanwhile must still learn of it.
      if (!dialog.open) document.body.appendChild(dialog).showModal();
    }
  }

  document.body.appendChild(dialog).showModal();
  void preview();
}

const BUILD_ACTIONS = {
  drain: { about: "Its workers take no more tasks. They may finish those that they hold.", done: "Drained" },
  resume: { about: "Its workers take tasks again.", done: "Resumed" },
  promote: { about: "New runs go to its family. Open runs stay where they are.", done: "Promoted" },
};

export function buildButton(
  verb: keyof typeof BUILD_ACTIONS,
  queue: string,
  build: Wire<BuildView>,
  named = false,
): Child {
  const { build_id } = build;
  const open = (): void => {
    const input = h("input", {
      type: "number",
      min: "0",
      max: "100",
      step: "any",
      value: "100",
      required: true,
    }) as HTMLInputElement;
    const force = h("input", { type: "checkbox" }) as HTMLInputElement;
    const percent = (): number | undefined => (input.valueAsNumber === 100 ? undefined : input.valueAsNumber);
    confirm({
      verb: words(verb),
      subject: [name(build_id), " on ", name(queue)],
      about: BUILD_ACTIONS[verb].about,
      field: verb === "promote" && [
        h("label", "Percent of new runs", input, h("small", "100 makes its family the default. 0 ends its ramp.")),
        h("label.choice", force, "Force it, even if it lacks a type in use"),
      ],
      send: (dry_run) =>
        post<BuildChange>(["task-queues", queue, "build-ids", verb], {
          build_id,
          percent: percent(),
          force: force.checked || undefined,
          dry_run,
        }),
      effect: (change) => buildEffect(build, change),
      done: () => (percent() === 0 ? `Ended the ramp of ${build_id}.` : `${BUILD_ACTIONS[verb].done} ${build_id}.`),
    });
  };
  return named ? button([words(verb), " ", name(build_id)], open, "primary") : button(words(verb), open);
}

function buildEffect(before: Wire<BuildView>, change: Wire<BuildChange>): Child {
  const wasUncovered = new Set(before.routes.filter((route) => route.cause).map((route) => route.compatibility));
  const regained = change.routes.filter((route) => !route.cause && wasUncovered.has(route.compatibility));
  const work = (route: Route): string =>
    `${plural(route.open_runs, "open run")}, ${plural(route.ready_tasks, "ready task")}`;
  return [
    h("h3", "What would happen"),
    change.uncovered.map((route) =>
      callout(
        "bad",
        [name(route.compatibility), " would have no worker"],
        h(
          "p",
          `${work(route)}. Among them: `,
          route.examples.map((id, index) => [index > 0 && ", ", name(id)]),
        ),
      ),
    ),
    regained.map((route) =>
      callout("good", [name(route.compatibility), " would have a worker again"], h("p", `${work(route)}.`)),
    ),
    change.uncovered.length + regained.length === 0 &&
      callout("good", "No open work of this build would lack a worker"),
    change.drain_intent === "draining" && h("p", `It holds ${plural(change.leased_tasks, "leased task")} now.`),
    h("h3", "Where new runs would go"),
    shareBars(change.new_runs),
  ];
}

const REQUEUES = {
  dead: "They are offered again, with their count of lost leases reset. Fix what killed their workers first.",
  delayed: "They are tried now, without waiting for their backoff.",
  leased: "Their leases are revoked, so their handlers will run again.",
  ready: "They are offered to the workers of their family again.",
};

export function requeueButtons(route: Route): Child {
  const { task_queue, compatibility } = route;
  const open = (state: keyof typeof REQUEUES): void =>
    confirm({
      verb: "Requeue",
      subject: [`${state} tasks of `, name(compatibility), " on ", name(task_queue)],
      about: REQUEUES[state],
      send: (dry_run) =>
        post<Awaited<ReturnType<Ops["requeue"]>>>(["tasks", "requeue"], { state, task_queue, compatibility, dry_run }),
      effect: ({ requeued, note }) =>
        callout("busy", `${plural(requeued, "task")} would be requeued`, note && h("p", note)),
      done: ({ requeued }) => `Requeued ${plural(requeued, "task")}.`,
    });
  // Offering a blocked task again would not find it a worker.
  return (Object.keys(REQUEUES) as (keyof typeof REQUEUES)[])
    .filter((state) => route[`${state}_tasks`] > (state === "ready" ? route.blocked_tasks : 0))
    .map((state) =>
      h(
        "span",
        { "data-key": state },
        button(`Requeue ${state}`, () => open(state)),
      ),
    );
}

/** For the drained builds whose workers could take over an uncovered route at once. */
export function resumeButtons(queue: string, family: string, builds: Wire<BuildView>[]): Child {
  const buttons = builds
    .filter((build) => build.drain_intent === "draining" && build.draining_worker_count > 0)
    .filter((build) => build.routes.some((route) => route.compatibility === family && route.cause))
    .map((build) => h("span", { "data-key": build.build_id }, buildButton("resume", queue, build, true)));
  return buttons.length > 0 && h(".actions", buttons);
}
