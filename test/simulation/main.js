// npm run simulate -- --help
import { createHash } from "node:crypto";
import { Command, InvalidArgumentError, Option } from "commander";
import { planOf, shrink } from "./plan.js";
import { GUARDS, loadProduct } from "./product.js";
import { simulate } from "./simulate.js";

/** Their frames depend on what V8 has compiled so far. */
const withoutStacks = (key, value) => (key === "stack" ? undefined : value);

function wholeNumber(text) {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("It must be a whole number from 1.");
  return Number(text);
}

const options = new Command("npm run simulate --")
  .description("Runs the router, workers and sweepers in memory under faults. Exits 1 if a promise is broken.")
  .option("--seeds <count>", "how many seeds to run", wholeNumber, 300)
  .option("--from <seed>", "the first seed", wholeNumber, 1)
  .option("--until <rule>", "stop at the first seed that breaks this rule")
  .option("--shrink", "show the smallest plan that fails like each failing seed")
  .option("--records", "print every record that the checker reads")
  .addOption(new Option("--without <guard>", "run a copy of the product that lacks it").choices(Object.keys(GUARDS)))
  .option("--json", "print the summary as JSON, with a digest of each seed's records")
  .parse()
  .opts();

const product = await loadProduct(options.without);
const summary = { seeds: 0, failures: [], counts: {}, digests: [] };

for (let seed = options.from; seed < options.from + options.seeds; seed++) {
  const { violations, records, counts } = await simulate(product, planOf(seed));
  summary.seeds++;
  if (options.json)
    summary.digests.push(createHash("sha256").update(JSON.stringify(records, withoutStacks)).digest("hex"));
  for (const [what, count] of Object.entries(counts)) summary.counts[what] = (summary.counts[what] ?? 0) + count;
  if (options.records) for (const record of records) console.log(JSON.stringify(record));
  if (violations.length === 0) continue;

  const failsAlike = async (plan) => (await simulate(product, plan)).violations[0]?.rule === violations[0].rule;
  const plan = options.shrink ? await shrink(seed, failsAlike) : undefined;
  summary.failures.push({ seed, violations, plan });
  if (!options.json) {
    for (const { rule, message } of violations.slice(0, 3)) console.log(`seed ${seed}: ${rule}: ${message}`);
    if (plan) console.log(`seed ${seed} shrinks to ${JSON.stringify(plan)}`);
  }
  if (violations.some(({ rule }) => rule === options.until)) break;
}

const { seeds, failures, counts } = summary;
if (options.json) {
  console.log(JSON.stringify(summary));
} else {
  for (const what of Object.keys(counts).sort()) console.log(`${String(counts[what]).padStart(12)}  ${what}`);
  const cpuSeconds = (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
  console.log(`${seeds} seeds in ${cpuSeconds.toFixed(1)} s of CPU; ${failures.length} broke a promise.`);
  if (failures.length > 0) console.log(`Replay one with --from ${failures[0].seed} --seeds 1 --records, or --shrink.`);
}
process.exitCode = failures.length > 0 ? 1 : 0;
