// The health of the system: alerts, charts, the blend, trending, the experiment and the workers.

import { call, useData, usePolled } from "./api.js";
import { Charts } from "./charts.js";
import { el } from "./dom.js";
import { experimentCard } from "./experiment.js";
import { compact, count, duration, megabytes } from "./format.js";
import { blendCard } from "./models.js";
import { card, columns, facts, pill, ranked, stack } from "./parts.js";

const KEPT_RECORDS = 150;
const SILENT_SECONDS = 10; // without a record of the monitor's, after which its last one is stale
const TRENDING_SHOWN = 6;

let records = [];

async function readRecords() {
  const fresh = await call("GET", "v1/metrics", { since: records.at(-1)?.at ?? 0 });
  const last = records.at(-1)?.at ?? 0; // another read may have ended meanwhile
  return (records = [...records, ...fresh.filter((record) => record.at > last)].slice(-KEPT_RECORDS));
}

export function Overview({ status }) {
  const metrics = usePolled("metrics", readRecords);
  const last = records.at(-1);
  const stale = Boolean(last) && (status.stale || metrics.stale || status.data?.at - last.at > SILENT_SECONDS);
  const monitored = { ...metrics, stale, at: last?.at };
  const trending = () => ranked(last?.trending?.slice(0, TRENDING_SHOWN) ?? [], { none: "Nothing is trending yet." });
  return [
    status.data?.alerts.map((alert) => alertBanner(alert, status.data.at)),
    status.data?.events.applied === 0 && firstSteps(),
    el(Charts, { records, from: monitored }),
    columns(
      el("div.stack.wide", experimentCard(useData("v1/experiment")), blendCard(useData("v1/model"))),
      stack(card({ title: "Trending", from: monitored }, trending), card({ title: "System", from: status }, system)),
    ),
  ];
}

const alertBanner = ({ alert, severity, message, since }, now) =>
  el(
    "p.banner.alert",
    { class: severity === "critical" ? "bad" : "warn" },
    el("strong", alert.replaceAll("_", " ")),
    el("span", message),
    el("small", `for ${duration(now - since)}`),
  );

function firstSteps() {
  const events = new URL("v1/events?wait=true", location.href);
  return card(
    { title: "No events yet" },
    el("p", "Send one, adding your key as a header if the server has one:"),
    el("pre", `curl '${events}' -d '{"user_id": "ana", "item_id": "alien", "event": "click"}'`),
    el("p", "Or load a file of past events, or watch a simulated audience first:"),
    el("pre", "stream-rec import events.csv\nstream-rec demo"),
  );
}

function system({ events, bot_events, lost_events, model, redis, workers }) {
  const roles = Object.entries(workers).filter(([, role]) => role.expected || role.running);
  const chip = ([name, { running, expected }]) =>
    pill(`${name} ${running}/${expected}`, running < expected ? "bad" : "good");
  const fitted = `v${model.version}, ${duration(model.age_seconds)} old, fitted in ${compact(model.fit_seconds)} s`;
  return facts([
    ["Workers", roles.map(chip)],
    ["Applied", count(events.applied)],
    ["Duplicate", count(events.duplicate)],
    ["Rejected", count(events.rejected)],
    ["From bots", count(bot_events)],
    ["Lost to retention", count(lost_events)],
    ["Model", (model.version ? fitted : "Not fitted yet") + (model.frozen ? ", frozen" : "")],
    ["Redis", megabytes(redis.used_bytes) + (redis.limit_bytes ? ` of ${megabytes(redis.limit_bytes)}` : "")],
  ]);
}
