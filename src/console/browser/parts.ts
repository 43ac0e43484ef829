// The pieces that pages are made of.
import { type Query, search, serverTime } from "./api.js";
import { type Child, h } from "./dom.js";

export interface Page {
  title: string;
  content: Child;
}

/** Each has a symbol of its own in the style sheet, so that none depends on colour. */
export type Tone = "bad" | "warn" | "good" | "busy" | "idle";

/** Names go in the query of the hash, where any text survives. */
export const href = (page: string, query: Query = {}): string => `#/${page}${search(query)}`;

export const number = (count: number): string => count.toLocaleString("en");
export const plural = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (code: string): string => code.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
export const sum = <T>(items: T[], of: (item: T) => number): number => items.reduce((all, item) => all + of(item), 0);

export function duration(seconds: number): string {
  const units = { d: 86_400, h: 3600, min: 60 };
  const [unit, size] = Object.entries(units).find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / size))}\u00a0${unit}`;
}

export function ago(at: string | null): Child {
  return at ? h("time", { datetime: at, title: at }, `${duration((serverTime - Date.parse(at)) / 1000)} ago`) : "never";
}

export const name = (text: string): Child => h("bdi.name", text);
export const badge = (tone: Tone, text: string): Child => h(`span.badge.${tone}`, text);
export const empty = (...content: Child[]): Child => h("p.empty", content);
export const button = (text: Child, onclick: () => unknown, style = "plain"): HTMLElement =>
  h(`button.${style}`, { type: "button", onclick }, text);

export const queueLink = (queue: string): Child => h("a", { href: href("queue", { queue }) }, h("bdi", queue));
export const routeLink = (queue: string, family: string): Child =>
  h("a", { href: href("route", { queue, family }) }, name(family));
export const runLink = (id: string): Child => h("a", { href: href("run", { id }) }, name(id));

export function heading(kind: string, title: string, ...trail: Child[]): Child {
  const steps = [h("a", { href: href("") }, "Fleet"), ...trail, kind].map((step) => h("span", step));
  return h("header.heading", h("nav", { "aria-label": "Breadcrumb" }, steps), h("h1", h("bdi", title)));
}

export function section(title: string, aside: Child, ...content: Child[]): Child {
  return h("section", { "data-key": title }, h("header", h("h2", title), aside), content);
}

export function callout(tone: Tone, title: Child, ...content: Child[]): Child {
  return h(`.callout.${tone}`, h("strong", title), content);
}

/** Steps over quoted names, so that no part of one is offered as a command. */
const REMEDY = /^((?:[^"]|"(?:[^"\\]|\\.)*")*?:) ((?:kinroute |DW_V2_).*)$/;

/** Sets the command that ends each line of a remedy apart, for copying. */
export function remedy(text: string | null): Child {
  return text?.split("\n").map((line) => {
    const [, advice = line, command] = REMEDY.exec(line) ?? [];
    return h("p.remedy", advice, " ", command && h("code", command));
  });
}

/** A count with a tone stands out unless it is zero. */
export function figures(items: Record<string, number | [number, Tone]>): Child {
  const figure = ([label, item]: [string, number | [number, Tone]]): Child => {
    const [count, tone] = typeof item === "number" ? [item] : item;
    return h(tone && count > 0 ? `.figure.${tone}` : ".figure", h("dt", label), h("dd", number(count)));
  };
  return h("dl.figures", Object.entries(items).map(figure));
}

export function facts(items: Record<string, Child>): Child {
  const known = Object.entries(items).filter(([, value]) => value);
  return h("dl.facts", ...known.map(([label, value]) => h("", h("dt", label), h("dd", value))));
}

/** On a phone each row becomes a card, whose cells show their `data-label`. */
export function table<T>(items: T[], key: (item: T) => string, columns: Record<string, (item: T) => Child>): Child {
  const row = (item: T): Child =>
    h(
      "tr",
      { "data-key": key(item) },
      Object.entries(columns).map(([label, cell]) => h("td", { "data-label": label }, cell(item))),
    );
  const labels = Object.keys(columns).map((label) => h("th", { scope: "col", "data-label": label }, label));
  return h(".card", h("table", h("thead", h("tr", labels)), h("tbody", items.map(row))));
}

/** A cursor only leads forward. The browser's Back button is the way to the page before. */
export function pager(page: string, query: Query, next: string | null): Child {
  const link = (text: string, cursor: string | null): Child =>
    h("a.button", { href: href(page, { ...query, cursor }), "data-key": text }, text);
  const links = [query.cursor && link("First page", null), next && link("Next page", next)];
  return links.some(Boolean) && h("nav.pager", { "aria-label": "Pages" }, links);
}

/** For a list that arrives whole: one page of it, and its pager. */
export function pageOf<T>(items: T[], size: number, page: string, query: Query): [T[], Child] {
  const asked = Number(query.cursor);
  const from = asked > 0 && asked < items.length ? asked : 0;
  return [items.slice(from, from + size), pager(page, query, from + size < items.length ? String(from + size) : null)];
}
