// One user's history and list, with buttons that send events as that user.

import { get, post } from "./api.js";
import { byId, count, duration, el, fill, millis, shortPercent } from "./dom.js";

const LISTED = 8;
const HISTORY = 12;
const ACTIONS = { Click: { event: "click" }, Watch: { event: "watch", watch_ratio: 1 }, Skip: { event: "skip" } };

let shown = null; // the user on the page, and the ids of their list
let latest = 0; // answers can overtake each other, and only the last request's may be drawn

// The user is kept after the #, so that the page can be linked to.
const chosenUser = () => new URLSearchParams(location.hash.slice(1)).get("user") || "guest";

byId("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  history.replaceState(null, "", `#${new URLSearchParams({ user: byId("user").value })}`);
  explore();
});
addEventListener("hashchange", () => explore());
byId("user").value = chosenUser();
fill(byId("list"), [], "No items yet. Send some events, or try stream-rec demo.");
showHistory({ events: [], total: 0 });

/** Load the list if there is none yet. Each load counts as a served list, so an empty system is left in peace. */
export async function exploreIfBlank({ events, items }) {
  const worthIt = !shown?.ids.length && events.applied + items.applied > 0;
  if (worthIt && document.activeElement !== byId("user")) await explore();
}

async function explore(sending = null) {
  const [user, turn, began] = [sending?.user_id ?? chosenUser(), ++latest, performance.now()];
  byId("user").value = user;
  byId("list").inert = Boolean(sending);
  try {
    if (sending) await send(sending);
    const list = await get("v1/recommendations", { user_id: user, k: LISTED, explain: true, details: true });
    const took = sending && `${sending.event} applied and list read in ${millis(performance.now() - began)}`;
    const past = await historyOf(user);
    if (turn !== latest) return;
    showList(user, list);
    showHistory(past);
    report([list.source, list.variant !== "default" && list.variant, took].filter(Boolean).join(" · "));
  } catch (error) {
    if (turn === latest) report(error.message, true);
  } finally {
    if (turn === latest) byId("list").inert = false;
  }
}

async function send(event) {
  const answer = await post("v1/events", event);
  if (!answer.accepted) throw new Error("The event was rejected.");
}

function report(text, failed = false) {
  byId("outcome").textContent = text;
  byId("outcome").classList.toggle("failed", failed);
}

async function historyOf(user) {
  const held = await get("v1/users", { user_id: user }).catch((error) => {
    if (error.status === 403) return { locked: true };
    if (error.status !== 404) throw error;
  });
  const all = (held?.events ?? []).filter((one) => one.event !== "impression");
  const events = all.slice(-HISTORY).reverse();
  const query = [...new Set(events.map((one) => one.item_id).filter(Boolean))].map((id) => ["item_id", id]);
  const { items } = query.length ? await get("v1/items", query) : { items: [] };
  const titles = new Map(items.map((item) => [item.item_id, item.title]));
  return { events, total: all.length, titles, locked: held?.locked };
}

function showList(user, list) {
  const before = shown?.user === user && shown.ids.length ? shown.ids : null;
  const row = (item, index) => {
    const name = item.title || item.item_id;
    const button = ([label, fields]) => {
      const node = Object.assign(el("button", label), { ariaLabel: `${label} ${name}` });
      node.addEventListener("click", () => explore({ user_id: user, item_id: item.item_id, ...fields }));
      return node;
    };
    const tags = (item.tags ?? []).slice(0, 3).map((tag) => el("span.tag", tag));
    const shares = Object.entries(item.shares ?? {}).map(([scorer, share]) => `${scorer} ${shortPercent(share)}`);
    const reasons = el("small", item.reasons[0]);
    reasons.title = [...item.reasons, shares.join(", ")].join("\n");
    return el(
      before && !before.includes(item.item_id) ? "li.new" : "li",
      el("span.place", `${index + 1}`),
      el("div.what", el("span.title", name), tags, reasons),
      el("div.actions", Object.entries(ACTIONS).map(button)),
    );
  };
  byId("list").replaceChildren(); // the buttons of a list that looks the same may be another user's
  fill(byId("list"), list.items.map(row), "Nothing to recommend to this user.");
  shown = { user, ids: list.items.map((item) => item.item_id) };
}

function showHistory({ events, total, titles, locked }) {
  const row = (one) => {
    const amount = one.watch_ratio == null ? (one.rating ?? "") : shortPercent(one.watch_ratio);
    const tone = ["skip", "dislike"].includes(one.event) ? ".bad" : one.event === "watch" ? ".good" : "";
    return el(
      "li",
      el(
        "div.what",
        el("span.title", titles.get(one.item_id) || one.item_id || "(an item no longer known)"),
        el("small", `${duration(Date.now() / 1000 - one.timestamp)} ago`),
      ),
      el(`span.pill${tone}`, `${one.event} ${amount}`),
    );
  };
  byId("history-size").textContent = total > events.length ? `latest of ${count(total)}` : "";
  fill(byId("history"), events.map(row), locked ? "This key can only read lists." : "No events from this user yet.");
}
