// The pieces that the views are made of.

import { link } from "./address.js";
import { askForKey } from "./dialogs.js";
import { el } from "./dom.js";
import { attribute, clock, nameOf, shortPercent } from "./format.js";

/**
 * A titled box. With `from`, a result of `useData`, `content` is a function of its data, and the card shows
 * by itself that it is loading, stale, locked or failed. `missing` is what to say for a 404.
 */
export function card({ title, note, tools, from, missing }, ...content) {
  return el(
    "section.card",
    { "aria-label": title, class: from?.stale && "stale" },
    el(
      "div.heading",
      el("div", el("h2", title), note && el("p.note", note)),
      from?.stale && el("span.pill", `as of ${clock(from.at)}`),
      tools,
    ),
    content.map((part) => (typeof part === "function" ? loaded(from, part, missing) : part)),
  );
}

export function loaded({ data, error }, show, missing) {
  if (data) return show(data);
  if (!error) return el("p.empty", { "aria-busy": true }, "Loading…");
  if (error.status === 404 && missing) return empty(missing);
  if (!error.locked) return el("p.banner.bad", { role: "alert" }, error.message);
  return empty(
    "The read key does not show this. ",
    el("button", { onClick: () => askForKey(true) }, "Enter the write key"),
  );
}

export const empty = (...text) => el("p.empty", ...text);
export const columns = (...cards) => el("div.columns", ...cards);
export const stack = (...cards) => el("div.stack", ...cards);
export const pill = (text, tone) => el("span.pill", { class: tone }, text);
export const tags = (names = []) => names.map((name) => el("span.tag", name));
export const itemLink = (item) => el("a.title", { href: link("items", { id: item.item_id }) }, nameOf(item));
export const userLink = (id) => el("a.title", { href: link("users", { id }) }, id);

/** The top of a view that shows one thing, with the way back to all of them. */
export const subject = (view, all, title, ...tools) =>
  el(
    "div.heading.subject",
    el("div", el("a.note", { href: link(view) }, `‹ ${all}`), el("h2", title)),
    el("div.buttons", tools),
  );

/** Names and values, as pairs. */
export const facts = (pairs) =>
  el(
    "dl",
    pairs.map(([name, value]) => el("div", el("dt", name), el("dd", value))),
  );

/** `rows` are `[key, ...cells]`. On a phone each row becomes a block, in which a cell carries its heading. */
export function table(headings, rows) {
  const cell = (content, at) => el("td", { "data-heading": headings[at] }, el("div", content));
  return el(
    "table",
    el(
      "thead",
      el(
        "tr",
        headings.map((heading) => el("th", heading)),
      ),
    ),
    el(
      "tbody",
      rows.map(([key, ...cells]) => el("tr", { key }, cells.map(cell))),
    ),
  );
}

/** Bars for `[label, value]` pairs. */
export function bars(pairs, format) {
  const highest = Math.max(...pairs.map(([, value]) => value)) || 1;
  const bar = ([label, value]) => [
    el("span", label),
    el("span.track", el("i", { style: { width: `${(100 * value) / highest}%` } })),
    el("span.number", format(value)),
  ];
  return el("div.shares", pairs.map(bar));
}

const SCORERS = {
  cooccurrence: "Seen together",
  sequence: "What comes next",
  factors: "Taste factors",
  content: "Content",
  trending: "Trending",
  popularity: "Popularity",
  history: "Own history",
};

/** `[label, share]` for each scorer, the largest first. */
export function sharesOf(weights = {}) {
  const total = Object.values(weights).reduce((sum, weight) => sum + weight, 0) || 1;
  const pairs = Object.entries(weights).map(([scorer, weight]) => [SCORERS[scorer] ?? scorer, weight / total]);
  return pairs.sort((a, b) => b[1] - a[1]);
}

export const share = (value) => shortPercent(Math.round(100 * value) / 100);
export const sharesInWords = (pairs) => pairs.map(([label, value]) => `${label} ${share(value)}`).join(", ");

const ATTRIBUTES_SHOWN = 6;

/**
 * A ranked list. `beside(item, index)` adds to a row, and `none` stands for an empty list.
 * A row stays in its place while the items move through it, so that its buttons keep the focus.
 */
export function ranked(items, { beside, none = "This list is empty." } = {}) {
  const row = (item, index) =>
    el(
      "li",
      el("span.place", index + 1),
      el("div.what", itemLink(item), tags(item.tags?.slice(0, 3)), item.reasons ? reasonsOf(item) : attributesOf(item)),
      beside && beside(item, index),
    );
  return items.length ? el("ol.rows", items.map(row)) : empty(none);
}

function reasonsOf({ reasons, shares }) {
  const largest = sharesOf(shares).filter(([, value]) => value >= 0.05);
  return [el("small", reasons.join(" · ")), el("small.faint", sharesInWords(largest))];
}

function attributesOf({ attributes = {} }) {
  const pairs = Object.entries(attributes).slice(0, ATTRIBUTES_SHOWN);
  return el("small.brief", pairs.map(([name, value]) => `${name}: ${attribute(value)}`).join(" · "));
}
