// Builds an earlier release from the repository's history, for the tests and the benchmark.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const exec = promisify(execFile);
const ROOT = fileURLToPath(new URL("../..", import.meta.url));
/** A release in here finds today's packages, is type-checked against them, and is built again after `npm ci`. */
const CACHE = join(ROOT, "node_modules/.cache/kinroute-releases");

export const FIRST_RELEASE = { version: "0.1.0", commit: "093d4a4" };

/** Gives the folder of the built release. */
export async function buildRelease({ version, commit }) {
  const folder = join(CACHE, commit);
  if (existsSync(folder)) return folder;
  await exec("git", ["cat-file", "-e", `${commit}^{commit}`], { cwd: ROOT }).catch((cause) => {
    const advice = 'Clone the repository with its history, or run "git fetch --unshallow".';
    throw new Error(`Kinroute ${version} is built from commit ${commit}, which is not here. ${advice}`, { cause });
  });
  await mkdir(CACHE, { recursive: true });
  // Others may be building it too, so the folder appears only when it is whole.
  const cwd = await mkdtemp(`${folder}-`);
  try {
    const archive = join(cwd, "source.tar");
    await exec("git", ["archive", "--output", archive, commit, "package.json", "tsconfig.json", "src"], { cwd: ROOT });
    await exec("tar", ["-xf", archive], { cwd });
    await exec("npm", ["run", "build"], { cwd }).catch(({ stdout, stderr }) => {
      throw new Error(`Kinroute ${version} does not build with today's packages:\n${stdout}${stderr}`);
    });
    await rename(cwd, folder).catch((error) => existsSync(folder) || Promise.reject(error));
    return folder;
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}

/** Copies one of today's files to the same place in a release, where its imports of Kinroute are that release's. */
export async function copyInto(folder, file) {
  const target = join(folder, file);
  const partial = `${target}.${randomUUID()}`;
  await mkdir(dirname(target), { recursive: true });
  await copyFile(join(ROOT, file), partial);
  await rename(partial, target);
  return target;
}
