import { connect } from "amqplib";
import { post } from "../post.js";
import { QUEUE, startProduct } from "../product.js";
import { readId } from "../rows.js";

export const title = "Kinroute, with starts over HTTP and the work through `bridge`";
export const rows = ["http"];

const AMQP_QUEUE = "requests";

export async function start(stage) {
  const { serve, launch, app, amqpUrl } = await startProduct(stage);
  const { url } = await serve();
  await launch(["bridge", "--queue", QUEUE, "--amqp-queue", AMQP_QUEUE, "--concurrency", 1000, "--build-id", "live"]);
  await stage.worker({ amqpUrl });
  return {
    // The consumer does not learn when its answer is stored, so the client reads the result.
    async activity(input) {
      const started = await post(`${url}/api/activities`, { activity_type: "single", task_queue: QUEUE, input });
      return app.run(started.workflow_id).result();
    },
  };
}

export async function work({ amqpUrl }) {
  const channel = await (await connect(amqpUrl, { noDelay: true })).createChannel();
  await channel.prefetch(1000);
  await channel.consume(AMQP_QUEUE, (request) => {
    const { replyTo, correlationId } = request.properties;
    const answer = { result: readId(JSON.parse(request.content)) };
    channel.sendToQueue(replyTo, Buffer.from(JSON.stringify(answer)), { correlationId });
    channel.ack(request);
  });
}
