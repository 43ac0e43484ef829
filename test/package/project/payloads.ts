// Never run. It compiles only while the types say what arrives.
import { connect, defineActivity, defineSignal, defineWorkflow, type Received, type WorkflowContext } from "kinroute";
import { substitute } from "kinroute/testing";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...proof: Same<Actual, Expected> extends true ? [] : [never]
) => void;
declare function received<T>(): Received<T>;

interface Order {
  id: string;
  note?: string;
  extra: unknown;
  parts: Order[];
}
interface Dated {
  at: Date;
  earlier?: Dated[];
}
type Tree = string | Tree[] | { [key: string]: Tree };
declare class Money {
  cents: number;
  format(): string;
}

is<Order>()(received<Order>());
is<Tree>()(received<Tree>());
is<unknown>()(received<unknown>());
is<{ cents: number }>()(received<Money>());
is<string | null>()(received<Date | null>());
is<[string, null]>()(received<[Date, undefined]>());
is<string | undefined>()(received<Dated>().earlier?.[0]?.earlier?.[0]?.at);

const stamp = defineActivity({ name: "stamp", run: async () => ({ at: new Date() }) });
const save = defineActivity({ name: "save", run: (_, order: Order) => order });
const due = defineSignal<{ at: Date }>("due");
const remind = defineActivity<{ at: Date }>({ name: "remind", run: (_, { at }) => is<string>()(at) });
substitute(remind, (_, { at }) => is<string>()(at));
// @ts-expect-error: no Date ever arrives
defineActivity({ name: "wrong", run: (_, input: { at: Date }) => input.at.getTime() });
// @ts-expect-error: nor at a workflow
defineWorkflow({ name: "wrong", run: (_, at: Date) => at.getTime() });

const clock = defineWorkflow({ name: "clock", run: (ctx) => new Date(ctx.now()) });
const pause = (ctx: WorkflowContext) => ctx.sleep("1s");
const flow = defineWorkflow({
  name: "flow",
  async run(ctx, order: Order) {
    is<{ at: string }>()(await ctx.activity(stamp));
    is<Order>()(await ctx.activity(save, order));
    is<string>()(await ctx.child(clock));
    is<{ at: string }>()(await ctx.waitForSignal(due));
    is<{ at: string } | undefined>()(await ctx.waitForSignal(due, { timeout: "1s" }));
    await ctx.activity(remind, { at: new Date(ctx.now()) });
    await pause(ctx);
    await ctx.shield(pause);
    // @ts-expect-error: the next run's input
    await ctx.continueAsNew(42);
    // @ts-expect-error: which it needs
    await ctx.continueAsNew();
    return ctx.continueAsNew(order, { upgrade: true });
  },
});
defineWorkflow({ name: "again", run: (ctx) => ctx.continueAsNew() });
defineWorkflow({ name: "optional", run: (ctx, count?: number) => ctx.continueAsNew((count ?? 0) + 1) });
defineWorkflow({ name: "annotated", run: (ctx: WorkflowContext, count: number) => ctx.continueAsNew(count + 1) });
defineWorkflow({ name: "union", run: (ctx, way: "a" | Order | boolean) => ctx.continueAsNew(way === "a" || "a") });

const app = await connect();
await app.startWorker({ queue: "q", workflows: [flow, clock], activities: [stamp, save, remind] });
is<string>()(await (await app.start(clock, undefined, { queue: "q" })).result());
