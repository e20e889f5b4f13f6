// Finding an item; its attributes, trend, similar items and audience; hiding and showing it.

import { change, useAction } from "./actions.js";
import { amend, link } from "./address.js";
import { SCAN_SECONDS, SELDOM, useData, useList } from "./api.js";
import { confirmed } from "./dialogs.js";
import { el, useState } from "./dom.js";
import { ago, attribute, clock, compact, count, duration, moment } from "./format.js";
import { bars, card, empty, facts, itemLink, pill, ranked, subject, tags, userLink } from "./parts.js";
import { PAUSE_SECONDS, PLAIN, bound, useRecentUsers } from "./pickers.js";

const FOUND = 30;
const LISTED = 10;

export const Items = ({ fields }) => (fields.id ? el(Item, { id: fields.id }) : el(Search, { typed: fields.q }));

function Search({ typed }) {
  const [text, setText] = useState(typed);
  const found = useData(
    "v1/items/search",
    { q: typed, k: FOUND },
    { keep: "items", delay: PAUSE_SECONDS, every: SELDOM },
  );
  const type = (q) => {
    setText(q);
    amend({ q });
  };
  const input = { ...PLAIN, ...bound(text, type), type: "search", "aria-label": "Search", placeholder: "Title or id" };
  const row = (item) =>
    el(
      "li",
      { key: item.item_id },
      el("div.what", itemLink(item), tags(item.tags.slice(0, 3)), el("small", item.item_id)),
      absence(item),
    );
  const nothing = typed ? "No title has all these words." : "No items yet. Load a catalogue, or send events.";
  return card(
    {
      title: "Items",
      note: `Up to ${FOUND}, the popular ones first.`,
      from: found,
      tools: el("div.field", el("input", input)),
    },
    ({ items }) => (items.length ? el("ul.rows.grid", items.map(row)) : empty(nothing)),
  );
}

/** Why an item is in no list, if that is so. */
function absence({ hidden, expires_at, published_at }) {
  const now = Date.now() / 1000;
  if (hidden) return pill("hidden", "bad");
  if (expires_at != null && expires_at <= now) return pill("expired", "warn");
  return published_at > now && pill("not yet published", "warn");
}

function Item({ id }) {
  const query = { item_id: id };
  const entry = useData("v1/items", query);
  const trend = useData("v1/items/trend", query);
  const similar = useList("v1/similar-items", { ...query, k: LISTED, explain: true });
  const action = useAction();
  const item = entry.data?.items[0];
  const name = item?.title || id;

  const setHidden = (hidden) => async () => {
    const consequence = "It leaves every list at once, until you show it again.";
    if (hidden && !(await confirmed(`Hide ${name}?`, consequence, "Hide"))) return;
    await change("POST", "v1/items", { wait: true }, { body: { ...query, hidden } });
    return hidden ? "It is hidden from every list." : "It is no longer hidden.";
  };
  const known = entry.data && (item || trend.data);
  return [
    subject(
      "items",
      "All items",
      [name, " ", item && absence(item)],
      el("a.button", { href: link("data", query) }, "Retract events"),
      known && action.button("button.primary", item?.hidden ? "Show" : "Hide", setHidden(!item?.hidden)),
    ),
    action.outcome,
    el(
      "div.spread",
      card({ title: "Attributes", from: entry }, () => (item ? described(item) : empty("It has no catalogue entry."))),
      card({ title: "Trend", from: trend, missing: "No item has this id." }, trendOf),
      card({ title: "Similar items", from: similar }, (list) =>
        ranked(list.source === "personal" ? list.items : [], { none: "None yet." }),
      ),
      el(Audience, { id }),
    ),
  ];
}

const described = (item) => [
  item.description && el("p.description", item.description),
  facts([
    ["id", item.item_id],
    ...(item.tags.length ? [["tags", tags(item.tags)]] : []),
    ...["published_at", "expires_at"].filter((name) => item[name] != null).map((name) => [name, moment(item[name])]),
    ...[item.attributes, item.features].flatMap(Object.entries).map(([name, value]) => [name, attribute(value)]),
  ]),
];

const trendOf = ({ users, fans, critics, last_fan_at, as_of, rates }) => [
  facts([
    ["Users", count(users)],
    ["For it", count(fans)],
    ["Against it", count(critics)],
    ["Latest fan", ago(last_fan_at)],
  ]),
  el("h3", "New fans a day ", el("span.note", "over about the last")),
  bars(
    rates.map((rate) => [duration(rate.half_life_seconds), rate.fans_per_day]),
    compact,
  ),
  as_of && el("p.note", `Up to the latest events, on ${moment(as_of)}.`),
];

/** It takes a pass over all profiles, so it is found only when asked for. */
function Audience({ id }) {
  const [found, setFound] = useState(null);
  const pseudonyms = useRecentUsers(1).data?.pseudonyms; // those are no links: users are looked up by real ids
  const action = useAction();
  async function find() {
    const { users } = await change("GET", "v1/audience", { item_id: id, k: LISTED }, { seconds: SCAN_SECONDS });
    setFound({ users, at: Date.now() / 1000 });
  }
  const row = ({ user_id, score }, index) =>
    el(
      "li",
      el("span.place", index + 1),
      el("div.what", pseudonyms ? user_id : userLink(user_id)),
      el("small", compact(score)),
    );
  const note = `The users most likely to take it${found ? `, as of ${clock(found.at)}` : ""}.`;
  return card(
    { title: "Audience", note, tools: action.button("button.small", found ? "Find again" : "Find them", find) },
    found && (found.users.length ? el("ol.rows", found.users.map(row)) : empty("Nobody.")),
    action.outcome,
  );
}
