import type { Collection, Db } from "mongodb";
import { KinrouteError } from "../../core/errors.js";
import { FORMAT } from "../../core/format.js";
import { encodeName, quote } from "../../core/names.js";
import { QUICK } from "./connection.js";
import type { Documents } from "./documents.js";
import { applyMigration, MIGRATIONS, migrate } from "./migrations.js";

export type Collections = { [Name in keyof Documents]: Collection<Documents[Name]> };

/** The lowest format of a process that may join a new namespace. It stays 1 while changes only add. */
const NAMESPACE_FORMAT = 1;

/** The namespace's collections, created if it is new. */
export async function openCollections(db: Db, namespace: string): Promise<Collections> {
  // MongoDB keeps `system.*` for itself. No other name encodes to one that ends in `~`.
  const prefix = namespace === "system" ? "system~" : encodeName(namespace);
  const entries = MIGRATIONS.flatMap(Object.keys).map((name) => [name, db.collection(`${prefix}.${name}`)]);
  const collections = Object.fromEntries(entries) as Collections;
  const format = (await collections.meta.findOne({ _id: "format" }, QUICK)) ?? (await create(collections));
  if (format && format.version > FORMAT) {
    throw new KinrouteError(
      "unsupported_format",
      `The namespace ${quote(namespace)} holds data of format ${format.version}, and this Kinroute reads up to format ${FORMAT}. Upgrade Kinroute.`,
    );
  }
  return collections;
}

/** The format is written last, and stands for the first migration. The later ones are quickest while nothing is stored. */
async function create(collections: Collections): Promise<Documents["meta"] | null> {
  await applyMigration(collections, MIGRATIONS[0] ?? {});
  await migrate(collections);
  return collections.meta.findOneAndUpdate(
    { _id: "format" },
    { $setOnInsert: { version: NAMESPACE_FORMAT } },
    { ...QUICK, upsert: true, returnDocument: "after" },
  );
}
