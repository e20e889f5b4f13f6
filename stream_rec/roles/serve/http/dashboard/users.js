// One user: attributes, history, any feed's list with its reasons, and why an item is or is not in it.

import { change, useAction } from "./actions.js";
import { amend, go, link } from "./address.js";
import { useData, useList } from "./api.js";
import { confirmed } from "./dialogs.js";
import { el, useState } from "./dom.js";
import { SEEDED } from "./feed-form.js";
import { ago, attribute, count, duration, moment, nameOf, shortPercent } from "./format.js";
import {
  card,
  columns,
  empty,
  facts,
  itemLink,
  loaded,
  pill,
  ranked,
  stack,
  subject,
  tags,
  userLink,
} from "./parts.js";
import { ItemPicker, UserPicker, checkbox, choice, useRecentUsers } from "./pickers.js";

const RECENT = 30;
const LISTED = 8;
const PAGE = 10;
const ACTIONS = { Click: { event: "click" }, Watch: { event: "watch", watch_ratio: 1 }, Skip: { event: "skip" } };
const NOTHING = "Nothing is held on this user.";

export const Users = ({ fields }) => el(fields.id ? User : Recent, fields);

const lookup = (value) => el(UserPicker, { value, onPick: (id) => go("users", { id }) });

function Recent() {
  const row = ({ user_id, updated_at }) =>
    el("li", { key: user_id }, el("div.what", userLink(user_id)), el("small", ago(updated_at)));
  return card(
    { title: "Recent users", from: useRecentUsers(RECENT, 10), tools: lookup("") },
    ({ users, pseudonyms }) => {
      if (pseudonyms) return empty("Ids are stored as pseudonyms, so none can be offered. Enter a real id.");
      return users.length ? el("ul.rows.grid", users.map(row)) : empty("No user has sent an event yet.");
    },
  );
}

function User({ id, feed, seed, why }) {
  const [{ offset, impressions }, setPage] = useState({ offset: 0, impressions: false });
  const history = useData("v1/users/history", { user_id: id, k: PAGE, offset, impressions }, { keep: id });
  const feeds = useData("v1/feeds").data?.feeds ?? {};
  const seeded = SEEDED.includes(feeds[feed]?.source);
  const list = { id, feed, seeded, seed: seeded ? seed : null };
  const action = useAction();

  async function erase() {
    const consequence = "Their events, attributes and lists go for good, and so do the anonymous ids merged into them.";
    if (!(await confirmed(`Erase ${id}?`, consequence, "Erase"))) return;
    await change("DELETE", "v1/users", { user_id: id });
    return "The user is erased.";
  }
  const tools = history.data && [
    el("a.button", { href: link("data", { user_id: id }) }, "Retract events"),
    action.button("button", "Erase…", erase),
  ];
  return [
    subject("users", "Recent users", id, lookup(id), tools),
    action.outcome,
    columns(
      el("div.stack.wide", el(List, { ...list, feeds }), el(Why, { ...list, why })),
      stack(
        card({ title: "Attributes", from: history, missing: NOTHING }, described),
        card({ title: "History", from: history, missing: NOTHING }, (page) =>
          events(page, offset, impressions, setPage),
        ),
      ),
    ),
  ];
}

const unconfirmed = new Map(); // the id of each event that was sent and not confirmed, by the event

/** After a failure, the same press sends the same `event_id` again, so it counts once whatever became of the first. */
async function send(event) {
  const name = JSON.stringify(event);
  if (!unconfirmed.has(name)) unconfirmed.set(name, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  await change("POST", "v1/events", { wait: true }, { body: { ...event, event_id: unconfirmed.get(name) } });
  unconfirmed.delete(name);
}

function List({ id, feed, seed, seeded, feeds }) {
  const waiting = seeded && !seed;
  const query = { user_id: id, feed, item_id: seed, k: LISTED, explain: true };
  const list = useList(!waiting && "v1/recommendations", query);
  const action = useAction();

  const button =
    (item) =>
    ([label, fields]) => {
      const work = () =>
        send({ user_id: id, item_id: item.item_id, ...fields }).then(() => `Sent: ${fields.event} of ${nameOf(item)}.`);
      return action.button("button.small", label, work, { "aria-label": `${label} ${nameOf(item)}` });
    };
  const buttons = (item) => el("div.actions", Object.entries(ACTIONS).map(button(item)));
  const options = [["", "Default list"], ...Object.keys(feeds).map((name) => [name, name])];
  const { source, variant } = list.data ?? {};
  return card(
    {
      title: "List",
      note: [
        "The buttons send real events for this user. ",
        tags([source, variant !== "default" && variant].filter(Boolean)),
      ],
      from: list,
      tools: choice("Feed", options, feed, (feed) => amend({ feed })),
    },
    seeded && el(ItemPicker, { label: "Seed item", value: seed, onPick: (seed) => amend({ seed }) }),
    waiting
      ? empty("This feed starts from an item. Choose one.")
      : ({ items }) => ranked(items, { beside: buttons, none: "Nothing to recommend." }),
    action.outcome,
  );
}

function Why({ id, feed, seed, why }) {
  const answer = useData(why && "v1/why", { user_id: id, item_id: why, feed, seed });
  const verdict = ({ place, reasons }) => [
    el("p.figure", place == null ? "Not in the list" : `At place ${count(place)}`),
    el(
      "ul.reasons",
      reasons.map((reason) => el("li", reason)),
    ),
  ];
  return card(
    { title: "Why not this item?", from: answer },
    el(ItemPicker, { label: "Item", value: why, onPick: (why) => amend({ why }) }),
    why && loaded(answer, verdict),
  );
}

const described = ({ variant, updated_at, interests, attributes }) =>
  facts([
    ...[attributes, interests?.features ?? {}].flatMap(Object.entries).map(([name, value]) => [name, attribute(value)]),
    ...(interests?.tags.length ? [["Interests", tags(interests.tags)]] : []),
    ["Variant", variant],
    ["Last change", ago(updated_at)],
  ]);

function events({ events, total }, offset, impressions, setPage) {
  const turn = (label, to) => {
    const possible = to !== offset && to < total;
    const onClick = () => possible && setPage({ offset: to, impressions });
    return el("button.small", { onClick, "aria-disabled": !possible }, label);
  };
  return [
    checkbox("With impressions", impressions, (impressions) => setPage({ offset: 0, impressions })),
    events.length ? el("ol.rows", events.map(eventRow)) : empty("No events."),
    el(
      "div.heading",
      el("small", events.length > 0 && `${count(offset + 1)} to ${count(offset + events.length)} of ${count(total)}`),
      el("div.buttons", turn("Newer", Math.max(offset - PAGE, 0)), turn("Older", offset + PAGE)),
    ),
  ];
}

function eventRow(one) {
  const amount =
    one.watch_ratio != null
      ? shortPercent(one.watch_ratio)
      : one.dwell_seconds
        ? duration(one.dwell_seconds)
        : one.rating;
  const tone = ["skip", "dislike"].includes(one.event)
    ? "bad"
    : ["watch", "like", "purchase"].includes(one.event) && "good";
  const remarks = [ago(one.timestamp), moment(one.timestamp), one.undone && "undone", one.bot && "as a bot"];
  return el(
    "li",
    el(
      "div.what",
      one.item_id ? itemLink(one) : "An item no longer known",
      el("small", remarks.filter(Boolean).join(" · ")),
    ),
    pill(`${one.event} ${amount ?? ""}`, tone),
  );
}
