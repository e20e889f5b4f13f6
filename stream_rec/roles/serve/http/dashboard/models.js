// The model's versions: roll back, freeze and thaw.

import { change, useAction } from "./actions.js";
import { WORKER_SECONDS, useData } from "./api.js";
import { confirmed } from "./dialogs.js";
import { el } from "./dom.js";
import { ago, count, decimal, moment } from "./format.js";
import { bars, card, columns, empty, pill, share, sharesInWords, sharesOf, stack, table } from "./parts.js";

const HEADINGS = ["Version", "Fitted", "Events", "Quality", "Largest shares", ""];
const QUALITY =
  "Quality is how high the blend ranked what users really chose, on events held out of its fit: 1 is always first. " +
  "Each fit holds out other events, so compare with care.";

export function Models() {
  const model = useData("v1/model");
  const action = useAction();

  const control = (verb, text) => () => change("POST", `v1/model/${verb}`).then(() => text);
  const freeze = ({ frozen }) =>
    frozen
      ? action.button("button.primary", "Thaw", control("thaw", "Refits go live again."))
      : action.button("button", "Freeze", control("freeze", "The model is frozen."));

  const rollBack = (version) => async () => {
    const consequence = "Every list is ranked with it again. The model is frozen until you thaw it.";
    if (!(await confirmed(`Make version ${version} live?`, consequence, "Make it live"))) return;
    await change("POST", "v1/model/rollback", { version }, { seconds: WORKER_SECONDS });
    return `Version ${version} is live, and frozen.`;
  };
  const row = (live) => (one) => {
    const verb = one.version < live ? "Roll back" : "Restore";
    return [
      one.version,
      [`Version ${one.version} `, one.live ? pill("live", "good") : one.rolled_back && pill("rolled back")],
      [ago(one.fitted_at), el("small", moment(one.fitted_at))],
      count(one.events),
      decimal(one.quality),
      el("small", sharesInWords(sharesOf(one.weights).slice(0, 2))),
      !one.live &&
        action.button("button.small", verb, rollBack(one.version), {
          "aria-label": `${verb} to version ${one.version}`,
        }),
    ];
  };
  const versions = ({ versions, version }) =>
    versions.length
      ? table(HEADINGS, versions.map(row(version)))
      : empty("The trainer fits the first version once there are events.");

  return [
    action.outcome,
    columns(
      stack(
        card({ title: "Live model", from: model, tools: model.data && freeze(model.data) }, state),
        blendCard(model),
      ),
      el("div.wide", card({ title: "Versions", note: QUALITY, from: model }, versions)),
    ),
  ];
}

const state = ({ version, frozen }) => [
  el("p.figure", version ? `Version ${version} ` : "Not fitted yet ", frozen && pill("frozen", "warn")),
  el("p.note", frozen ? "No refit replaces it. Events still change the lists." : "Refits replace it on schedule."),
];

export function blendCard(from) {
  const { pinned, learned, weights } = from.data ?? {};
  const [title, note] = !from.data
    ? ["The blend"]
    : pinned
      ? ["The pinned blend", "Each scorer's share, as set in ranking.weights."]
      : learned
        ? ["What the blend has learned", "Each scorer's share, on held-out events."]
        : ["The default blend", "These shares are the defaults. No learned blend has beaten them yet."];
  return card({ title, note, from }, () => bars(sharesOf(pinned ?? weights), share));
}
