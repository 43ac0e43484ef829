import { unescape as percentDecode } from "node:querystring";
import { KinrouteError } from "../../core/errors.js";
import { invalid, printable, quote } from "../../core/names.js";

const HEARTBEAT_SECONDS = 10;

export interface Address {
  /** Without the user and password. */
  url: string;
  host: string;
  vhost: string;
  user: string;
  password: string;
}

/** The nodes of a cluster, from one string with commas between. */
export function splitAmqpUrls(urls: string): string[] {
  return urls.trim().split(/\s*,\s*(?=amqps?:)/);
}

export function parseAddress(text: string): Address {
  const url = URL.canParse(text.trim()) ? new URL(text.trim()) : undefined;
  // An unescaped / ? or # in a password moves its start into the host, so nothing of such a URL is shown.
  if (!url?.hostname || `${url.pathname}${url.search}${url.hash}`.includes("@")) {
    throw invalid(
      "The RabbitMQ URL must look like amqp://user:password@host:5672/vhost, " +
        "with any / ? # or @ in the user, password or virtual host percent-encoded.",
    );
  }
  if (url.protocol !== "amqp:" && url.protocol !== "amqps:") {
    throw invalid(`The RabbitMQ URL for ${url.host} must start with amqp:// or amqps://.`);
  }
  // Decoded here, because amqplib reads the escapes as Latin-1 and so garbles a password in another script.
  const login = url.username || url.password ? url : { username: "guest", password: "guest" };
  const [user, password] = [percentDecode(login.username), percentDecode(login.password)];
  url.username = "";
  url.password = "";
  if (!url.searchParams.has("heartbeat")) url.searchParams.set("heartbeat", String(HEARTBEAT_SECONDS));
  return { url: url.href, host: url.host, vhost: percentDecode(url.pathname.slice(1)) || "/", user, password };
}

/** amqplib tells the failures of a handshake apart only in its wording. */
export function connectError({ host, user, vhost }: Address, error: NodeJS.ErrnoException): KinrouteError {
  if (error.message.includes("ACCESS-REFUSED")) {
    return new KinrouteError("unauthorized", `RabbitMQ at ${host} refused the user ${quote(user)} or its password.`);
  }
  if (error.message.includes("Expected ConnectionOpenOk")) {
    return new KinrouteError(
      "unauthorized",
      `RabbitMQ at ${host} refused the virtual host ${quote(vhost)}. ` +
        `Check that it exists and that the user ${quote(user)} may use it.`,
    );
  }
  const reason = error.name === "AbortError" ? "it did not answer in time" : error.message.trim() || error.code;
  return new KinrouteError("unavailable", printable(`Cannot reach RabbitMQ at ${host}: ${reason}.`));
}
