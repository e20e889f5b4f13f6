// Click-through by variant and by position.

import { variantNames } from "./charts.js";
import { SHARED, byId, colour, count, el, fill, percent, signed, styled, swatch } from "./dom.js";

const POSITIONS = 10;
const HEADINGS = ["Variant", "CTR", "Against control", "Completion", "Skips", "Impressions"];

export function showExperiment(experiment) {
  const { variants } = experiment;
  const names = [...variantNames(experiment), SHARED].filter((name) => Object.hasOwn(variants, name));
  const table = el(
    "table",
    el("tr", HEADINGS.map((heading) => el("th", heading))),
    names.map((name, index) => row(name, index, experiment)),
  );
  const parts = [
    el("p.note", `Since “${experiment.name}” began. Intervals are 95%, and allow for many events from one user.`),
    el("div.scroll", table),
    ...positions(names.map((name) => variants[name].positions)),
  ];
  const heard = names.some((name) => variants[name].impressions || variants[name].clicks);
  fill(byId("experiment"), heard ? parts : [], "Send impressions and clicks with their list's list_id to fill this.");
}

function row(name, index, { variants, control }) {
  const variant = variants[name];
  return el(
    "tr",
    el("td", swatch(index), name === SHARED ? "shared lists" : name),
    rate(variant.ctr),
    name === control ? el("td.note", "control") : verdict(variant.against_control?.ctr),
    [variant.completion_rate, variant.skip_rate].map(rate),
    el("td", count(variant.impressions)),
  );
}

function rate(estimate) {
  const { value, low, high } = estimate ?? {};
  return el("td", percent(value), low != null && el("small", `${percent(low)}–${percent(high)}`));
}

function verdict(change) {
  if (change?.low == null) return el("td", "–");
  const tone = !change.significant ? "" : change.value > 0 ? ".good" : ".bad";
  const lift = change.lift == null ? "" : `${signed(Math.round(100 * change.lift))}%, `;
  return el(
    "td",
    el(`span.pill${tone}`, lift + (change.significant ? "significant" : "not significant")),
    el("small", `${signed(100 * change.low)} to ${signed(100 * change.high)} points`),
  );
}

function positions(byVariant) {
  const shown = byVariant.map((all) => all.filter((one) => one.position && one.position <= POSITIONS));
  const highest = Math.max(...shown.flat().map((one) => one.ctr ?? 0));
  if (!(highest > 0)) return [];
  const bar = (position) => (own, index) => {
    const ctr = own.find((one) => one.position === position)?.ctr;
    const node = styled(el("i"), { height: `${(100 * (ctr ?? 0)) / highest}%`, background: `var(${colour(index)})` });
    return Object.assign(node, { title: percent(ctr) });
  };
  const length = Math.max(...shown.flat().map((one) => one.position));
  const group = (_, at) => el("div", el("span.bars", shown.map(bar(at + 1))), el("small", `${at + 1}`));
  return [
    el("h3", "CTR by position ", el("span.note", `highest ${percent(highest)}`)),
    el("div.positions", Array.from({ length }, group)),
  ];
}
