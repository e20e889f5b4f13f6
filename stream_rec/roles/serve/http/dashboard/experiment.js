// Click-through by variant and by position.

import { colour, el, swatch } from "./dom.js";
import { count, percent, signed } from "./format.js";
import { card, empty, pill, table } from "./parts.js";

const SHARED = "~shared"; // lists that are the same for everyone are counted under a name that no variant can have
const POSITIONS = 10;
const HEADINGS = ["Variant", "CTR", "Against control", "Completion", "Skips", "Impressions"];

/** The control comes last, here and in the chart, so that a variant has one colour in both. */
export function variantNames(experiment) {
  if (!experiment) return ["default"];
  const others = Object.keys(experiment.variants).filter((name) => name !== SHARED && name !== experiment.control);
  return [...others, experiment.control];
}

export const experimentCard = (from) => card({ title: "Click-through by variant", from }, results);

function results(experiment) {
  const { variants } = experiment;
  const names = [...variantNames(experiment), SHARED].filter((name) => Object.hasOwn(variants, name));
  if (!names.some((name) => variants[name].impressions || variants[name].clicks)) {
    return empty("Send impressions and clicks with their list's list_id to fill this.");
  }
  return [
    el("p.note", `Since “${experiment.name}” began. Intervals are 95%, and allow for many events from one user.`),
    table(
      HEADINGS,
      names.map((name, index) => row(name, index, experiment)),
    ),
    positions(names.map((name) => variants[name].positions)),
  ];
}

function row(name, index, { variants, control }) {
  const variant = variants[name];
  return [
    name,
    [swatch(index), name === SHARED ? "shared lists" : name],
    rate(variant.ctr),
    name === control ? el("span.note", "control") : verdict(variant.against_control?.ctr),
    rate(variant.completion_rate),
    rate(variant.skip_rate),
    count(variant.impressions),
  ];
}

function rate(estimate) {
  const { value, low, high } = estimate ?? {};
  return [percent(value), low != null && el("small", `${percent(low)}–${percent(high)}`)];
}

function verdict(change) {
  if (change?.low == null) return "–";
  const tone = change.significant && (change.value > 0 ? "good" : "bad");
  const lift = change.lift == null ? "" : `${signed(Math.round(100 * change.lift))}%, `;
  return [
    pill(lift + (change.significant ? "significant" : "not significant"), tone),
    el("small", `${signed(100 * change.low)} to ${signed(100 * change.high)} points`),
  ];
}

function positions(byVariant) {
  const shown = byVariant.map((all) => all.filter((one) => one.position && one.position <= POSITIONS));
  const highest = Math.max(...shown.flat().map((one) => one.ctr ?? 0));
  if (!(highest > 0)) return null;
  const bar = (position) => (own, index) => {
    const ctr = own.find((one) => one.position === position)?.ctr;
    const style = { height: `${(100 * (ctr ?? 0)) / highest}%`, background: `var(${colour(index)})` };
    return el("i", { style, title: percent(ctr) });
  };
  const length = Math.max(...shown.flat().map((one) => one.position));
  const group = (_, at) => el("div", el("span.bars", shown.map(bar(at + 1))), el("small", at + 1));
  return [
    el("h3", "CTR by position ", el("span.note", `highest ${percent(highest)}`)),
    el("div.positions", Array.from({ length }, group)),
  ];
}
