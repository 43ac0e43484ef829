import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir, uptime } from "node:os";
import { join, resolve } from "node:path";
import { attempt } from "../core/failure.js";
import { isAlive } from "./process.js";

export interface ServiceUrls {
  mongoUrl: string;
  amqpUrl: string;
}

interface DevRecord extends ServiceUrls {
  pid: number;
  recordedAt: number;
}

/** Where `kinroute dev` keeps its data. */
export function devDataDir(): string {
  return resolve(process.env.XDG_DATA_HOME || join(homedir(), ".local/share"), "kinroute");
}

/** Tells this user's other processes where the services are, until the returned function is called. */
export function recordDev({ mongoUrl, amqpUrl }: ServiceUrls): () => void {
  const file = recordFile();
  const record: DevRecord = { mongoUrl, amqpUrl, pid: process.pid, recordedAt: Date.now() };
  mkdirSync(devDataDir(), { recursive: true, mode: 0o700 });
  // The URLs may hold passwords, and a reader must never see half a record.
  writeFileSync(`${file}.${process.pid}`, JSON.stringify(record), { mode: 0o600 });
  renameSync(`${file}.${process.pid}`, file);
  return () => {
    if (readRecord(file)?.pid === process.pid) rmSync(file, { force: true });
  };
}

export function runningDev(): ServiceUrls | undefined {
  const record = readRecord(recordFile());
  // After a reboot, the pid is some other process's.
  const bootedAt = Date.now() - uptime() * 1000;
  if (!record || record.recordedAt < bootedAt || !isAlive(record.pid)) return undefined;
  return { mongoUrl: record.mongoUrl, amqpUrl: record.amqpUrl };
}

function recordFile(): string {
  return join(devDataDir(), "dev.json");
}

function readRecord(file: string): DevRecord | undefined {
  return attempt(() => JSON.parse(readFileSync(file, "utf8")));
}
