import { expect, onTestFinished } from "vitest";
import type { Commit } from "../../src/core/commit.js";
import { MemoryStore } from "../../src/store/memory/index.js";
import { openMongoStore } from "../../src/store/mongo/index.js";
import type { Store } from "../../src/store/store.js";
import { mongoUrl, testNamespace } from "../support/namespace.js";
import { change } from "./records.js";

export async function write(store: Store, parts: Partial<Commit>) {
  expect(await store.commit(change(parts))).toBe(true);
}

const opener =
  (create: () => Store | Promise<Store>) =>
  async (parts: Partial<Commit> = {}) => {
    const store = await create();
    onTestFinished(() => store.close());
    await write(store, parts);
    return store;
  };

/** For `describe.each`: a name, and what opens such a store with one commit in it, until the test ends. */
export const STORES = [
  ["memory", opener(() => new MemoryStore())],
  ["MongoDB", opener(() => openMongoStore({ url: mongoUrl(), namespace: testNamespace() }))],
] as const;
