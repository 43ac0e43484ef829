// A namespace as a file: a line for each collection with its indexes, and then one for each of its documents.
import { readFile, writeFile } from "node:fs/promises";
import { BSON, MongoClient } from "mongodb";
import { parseUrl } from "../../dist/store/mongo/url.js";

async function withDatabase(url, use) {
  const client = new MongoClient(url);
  await use(client.db(parseUrl(url).database)).finally(() => client.close());
}

export function save(url, namespace, file) {
  return withDatabase(url, async (db) => {
    const found = await db.listCollections({ name: { $regex: `^${namespace}` } }).toArray();
    const lines = [];
    for (const name of found.map(({ name }) => name).sort()) {
      const collection = name.slice(namespace.length + 1);
      lines.push({ collection, indexes: await db.collection(name).indexes() });
      for await (const document of db.collection(name).find().sort("_id")) lines.push({ collection, document });
    }
    await writeFile(
      file,
      lines.map((line) => `${BSON.EJSON.stringify(line)}\n`),
    );
  });
}

export async function restore(url, namespace, file) {
  const lines = (await readFile(file, "utf8")).trimEnd().split("\n");
  const saved = lines.map((line) => BSON.EJSON.parse(line));
  const load = async (db, { collection, indexes }) => {
    const documents = saved.flatMap((line) => (line.collection === collection && line.document) || []);
    // Or MongoDB would remove the receipts and the audit trail under the test.
    for (const document of documents) document.expiresAt &&= new Date(Date.now() + 3_600_000);
    if (documents.length > 0) await db.collection(`${namespace}.${collection}`).insertMany(documents);
    await db.command({ createIndexes: `${namespace}.${collection}`, indexes });
  };
  await withDatabase(url, (db) => Promise.all(saved.filter((line) => line.indexes).map((line) => load(db, line))));
}
