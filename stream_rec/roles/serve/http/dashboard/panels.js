// The panels that show the present: alerts, the blend, trending and the system.

import { byId, compact, count, duration, el, fill, megabytes, shortPercent, styled } from "./dom.js";

const SCORERS = {
  cooccurrence: "Seen together",
  sequence: "What comes next",
  factors: "Taste factors",
  content: "Content",
  trending: "Trending",
  popularity: "Popularity",
  history: "Own history",
};
const TRENDING_SHOWN = 6;

export function showAlerts(alerts, now) {
  const row = ({ alert, severity, message, since }) =>
    el(
      severity === "critical" ? "li.bad" : "li.warn",
      el("strong", alert.replaceAll("_", " ")),
      el("span", message),
      since && el("small", `for ${duration(now - since)}`),
    );
  fill(byId("alerts"), alerts.map(row));
  const tone = alerts.some((alert) => alert.severity === "critical") ? "bad" : alerts.length ? "warn" : "good";
  showHealth(alerts.length ? `${alerts.length} alert${alerts.length > 1 ? "s" : ""}` : "No alerts", tone);
}

export function showHealth(text, tone) {
  byId("health").className = `pill ${tone}`;
  fill(byId("health"), [text]);
}

export function showStatus(status) {
  byId("label").textContent = status.label;
  byId("label").hidden = !status.label;
  showBlend(status.model);
  showSystem(status);
}

function showBlend({ weights, pinned, examples }) {
  const shares = Object.entries(weights).sort((a, b) => b[1] - a[1]);
  const bar = ([scorer, share]) =>
    el(
      "div.share",
      el("span", SCORERS[scorer] ?? scorer),
      el("span.track", styled(el("i"), { width: `${(100 * share) / shares[0][1]}%` })),
      el("span.number", shortPercent(Math.round(share * 100) / 100)),
    );
  const origin = pinned ? "Pinned in the settings." : `The last refit had ${count(examples)} examples.`;
  const parts = shares.length ? [el("p.note", `Each scorer's share. ${origin}`), ...shares.map(bar)] : [];
  fill(byId("blend"), parts, "The default blend serves until the first fit.");
}

export function showTrending(items) {
  const row = (item, index) =>
    el("li", el("span.place", `${index + 1}`), el("span.title", item.title ?? item.item_id));
  fill(byId("trending"), items.slice(0, TRENDING_SHOWN).map(row), "Nothing is trending yet.");
}

function showSystem({ events, bot_events, lost_events, model, redis, workers }) {
  const roles = Object.entries(workers).filter(([, role]) => role.expected || role.running);
  const chip = ([name, { running, expected }]) =>
    el(running < expected ? "span.pill.bad" : "span.pill.good", `${name} ${running}/${expected}`);
  const fitted = `v${model.version}, ${duration(model.age_seconds)} old, fitted in ${compact(model.fit_seconds)} s`;
  const facts = {
    Workers: roles.map(chip),
    Applied: count(events.applied),
    Duplicate: count(events.duplicate),
    Rejected: count(events.rejected),
    "From bots": count(bot_events),
    "Lost to retention": count(lost_events),
    Model: (model.version ? fitted : "Not fitted yet") + (model.frozen ? ", frozen" : ""),
    Redis: megabytes(redis.used_bytes) + (redis.limit_bytes ? ` of ${megabytes(redis.limit_bytes)}` : ""),
  };
  fill(byId("system"), Object.entries(facts).map(([name, value]) => el("div", el("dt", name), el("dd", value))));
}
