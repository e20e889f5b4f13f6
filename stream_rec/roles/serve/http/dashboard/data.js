// What comes in: each source's rate, the dead letters, and taking events back.

import { change, useAction } from "./actions.js";
import { SCAN_SECONDS, useData } from "./api.js";
import { confirmed } from "./dialogs.js";
import { el, useState } from "./dom.js";
import { ago, compact, count, moment, plural } from "./format.js";
import { card, columns, empty, pill, table, tags } from "./parts.js";
import { PLAIN, bound } from "./pickers.js";

const LETTER_SECONDS = 10; // each look reads them from Kafka

export function Data({ fields, status }) {
  const letters = useData("v1/dead-letters", {}, { every: LETTER_SECONDS });
  const note = "Records that ingest could not use, by cause, among the latest 1,000.";
  return columns(
    el(
      "div.stack.wide",
      card({ title: "Sources", note: "The Kafka topics that ingest reads.", from: useData("v1/sources") }, sources),
      card({ title: "Dead letters", note, from: letters }, causes),
    ),
    el(Retraction, { key: JSON.stringify(fields), fields, names: Object.keys(status.data?.events_by_type ?? {}) }),
  );
}

const sources = ({ sources }) =>
  table(
    ["Topic", "Holds", "Records a second", "Waiting"],
    sources.map((one) => [
      one.topic,
      [el("strong", one.topic), one.preset && tags([one.preset])],
      one.into,
      compact(one.records_per_second),
      one.lag == null ? pill("not reachable", "warn") : count(one.lag),
    ]),
  );

function causes({ causes }) {
  const row = ({ code, topic, count, example }) =>
    el(
      "li",
      el(
        "div.what",
        el("div.heading", el("strong", code.replaceAll("_", " ")), pill(plural(count, "record"), "warn")),
        el("p", example.reason),
        el("small", `The latest came from ${topic}, ${ago(example.at)}:`),
        el("pre", example.value || "(no value)", example.truncated && "…"),
      ),
    );
  if (!causes.length) return empty("No dead letters.");
  return [
    el("ul.rows", causes.map(row)),
    el("p.note", "Once the settings accept them, stream-rec dead-letters --resend sends them again."),
  ];
}

const CONDITIONS = [
  ["user_id", "User id", {}],
  ["item_id", "Item id", {}],
  ["event", "Event", { list: "event-names" }],
  ["since", "From", { type: "datetime-local", step: 1 }],
  ["until", "To", { type: "datetime-local", step: 1 }],
];

/** Only the very conditions that a dry run has counted can be retracted. */
function Retraction({ fields, names }) {
  const [form, setForm] = useState({ user_id: fields.user_id, item_id: fields.item_id });
  const [counted, setCounted] = useState(null);
  const action = useAction();

  const seconds = (local) => (local ? new Date(local) / 1000 : null);
  const query = { ...form, since: seconds(form.since), until: seconds(form.until) };
  const send = async (dry_run) =>
    (await change("DELETE", "v1/events", { ...query, dry_run }, { seconds: SCAN_SECONDS })).retracted;
  const matches = counted?.form === form ? counted.matches : null;

  const dryRun = async () => setCounted({ form, matches: await send(true) });
  async function retract() {
    const given = CONDITIONS.filter(([name]) => form[name]);
    const words = given.map(([name, label, { type }]) => `${label}: ${type ? moment(query[name]) : form[name]}. `);
    const consequence = "This cannot be undone. Matching events that have come since the dry run go too.";
    if (!(await confirmed(`Retract ${plural(matches, "event")}?`, [words, consequence], "Retract"))) return;
    const retracted = await send(false);
    setCounted(null);
    return `Retracted ${plural(retracted, "event")}.`;
  }

  const field = ([name, label, props]) =>
    el(
      "label",
      label,
      el("input", { ...PLAIN, ...props, ...bound(form[name], (text) => setForm({ ...form, [name]: text })) }),
    );
  return card(
    {
      title: "Retract events",
      note: "Take back the events that match all that you fill in. Times are in your time zone.",
    },
    el(
      "form.stack",
      { onSubmit: action.handler(dryRun) },
      CONDITIONS.map(field),
      el(
        "datalist",
        { id: "event-names" },
        names.map((value) => el("option", { value })),
      ),
      el(
        "div.buttons",
        el("button.primary", "Dry run"),
        matches > 0 && action.button("button.danger", "Retract…", retract),
      ),
      matches != null &&
        el("p.banner.warn", { role: "status" }, `${plural(matches, "event")} would be retracted. Nothing has changed.`),
      action.outcome,
    ),
  );
}
