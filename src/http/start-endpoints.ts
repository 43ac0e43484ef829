// Starts for programs, which name the kind and get their answer at once. The command `start` has an endpoint of its own.
import { z } from "zod";
import { family, id, name, payload, priority, tags } from "../ops/fields.js";
import { type NamedStartOptions, startRequest } from "../ops/start-request.js";
import { RunView } from "../ops/views.js";
import { type Endpoint, type Exchange, endpoint, optional } from "./endpoint.js";

const duration = z.string().describe("Such as 500ms, 30s, 5m, 2h or 7d.");
const startFields = {
  task_queue: name,
  input: payload,
  workflow_id: optional(id, "Starting an id that exists gives that run, so a start with an id is safe to repeat."),
  compatibility: optional(family, "Pins the run to this family, whatever the queue says."),
  reuse: optional(z.boolean(), "Starts anew if the id's run is closed."),
  tags: optional(tags, "Strings to find the run by."),
  priority: optional(priority, "Default normal. Its activities, children and later runs inherit it."),
  delay: optional(duration, "The run is pinned at once, and begins after this long, such as 30m."),
};

/** Not `app.start`, which waits out an outage and lends the run this process's own family. */
async function start(
  { app, created, traceparent }: Exchange,
  type: string,
  fields: z.output<z.ZodObject<typeof startFields>>,
  more?: Partial<NamedStartOptions>,
): Promise<RunView> {
  const { task_queue: queue, workflow_id: id, compatibility: family, reuse, tags, delay, input } = fields;
  const options = { queue, id, family, reuse, tags, priority: fields.priority, delay, traceparent, ...more };
  const request = startRequest(type, input, options, undefined);
  const started = await app.router.runs.start(request);
  if (started.created) created();
  return app.ops.describe(started.run);
}

export const START_ENDPOINTS: Endpoint[] = [
  endpoint(
    "POST /api/workflows",
    {
      id: "startWorkflow",
      summary: "Start a workflow.",
      body: { workflow_type: name, ...startFields },
      reply: RunView,
      creates: true,
      refusals: ["id_in_use"],
    },
    (fields, exchange) => start(exchange, fields.workflow_type, fields),
  ),
  endpoint(
    "POST /api/activities",
    {
      id: "startActivity",
      summary: "Start a run of one activity.",
      body: {
        activity_type: name,
        ...startFields,
        retry: optional(z.strictObject({ attempts: optional(z.int()), backoff: optional(duration) })),
        timeout: optional(duration, "For each attempt. Default: that of the definition, or 1h."),
        stall_timeout: optional(duration, "An attempt fails after this long without a checkpoint."),
      },
      reply: RunView,
      creates: true,
      refusals: ["id_in_use"],
    },
    (fields, exchange) =>
      start(exchange, fields.activity_type, fields, {
        kind: "activity",
        retry: fields.retry,
        timeout: fields.timeout,
        stallTimeout: fields.stall_timeout,
      }),
  ),
];
