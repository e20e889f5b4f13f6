// The live charts, drawn from the records of the metrics topic.

import { colour, el, swatch, useLayoutEffect, useRef, useState } from "./dom.js";
import { variantNames } from "./experiment.js";
import { clock, compact, count, millis, percent, shortPercent } from "./format.js";
import { card } from "./parts.js";

const HEIGHT = 116;
const HALF_A_TIME = 26; // pixels, so that a label at the right edge is whole
const MIN_SECONDS = 60;
const TICK_SECONDS = [10, 20, 30, 60, 120, 300, 600, 3600, 21600, 86400];
const GAP_SECONDS = 25;

/** A series is a name and a function of (record, the record one window earlier). The first gives the headline. */
const CHARTS = [
  {
    title: "Throughput",
    about: "per second",
    format: count,
    tick: compact,
    floor: 10,
    series: () => [
      ["events", (r) => r.recent.events_per_second],
      ["lists", (r) => r.recent.lists_per_second],
    ],
  },
  {
    title: "Lag",
    about: "waiting now",
    format: count,
    tick: compact,
    floor: 100,
    series: () => [
      ["records", (r) => r.lag],
      ["users", (r) => r.users_waiting],
    ],
  },
  {
    title: "Freshness",
    about: "from event to list",
    format: millis,
    tick: millis,
    floor: 20,
    series: () => ["p50", "p99"].map((rank) => [rank, (r) => r.recent.latency_ms[rank]]),
  },
  {
    title: "Live accuracy",
    about: "next item was in the top 10",
    format: percent,
    tick: shortPercent,
    floor: 0.1,
    series: () => [
      ["personal", (r) => r.recent.accuracy.hit_rate],
      ["trending", (r) => r.recent.accuracy.trending_hit_rate],
    ],
  },
  {
    title: "Click-through",
    about: "clicks per impression",
    format: percent,
    tick: shortPercent,
    floor: 0.04,
    series: (latest) => variantNames(latest?.experiment).map((name) => [name, (r, old) => clickRate(name, r, old)]),
  },
  {
    title: "Fallback",
    about: "HTTP lists that were not personal",
    format: percent,
    tick: shortPercent,
    floor: 0.1,
    series: () => [["share", (r) => r.recent.fallback_share]],
  },
];

function clickRate(name, record, earlier) {
  const [now, then] = [record, earlier].map((one) => one.experiment.variants[name]);
  const shown = now && then && now.impressions - then.impressions;
  return shown > 0 ? Math.max(now.clicks - then.clicks, 0) / shown : null;
}

const css = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

export function Charts({ records, from }) {
  const points = toPoints(records);
  return el(
    "div.charts",
    CHARTS.map((spec) => el(Chart, { spec, points, from })),
  );
}

/** The legend has the values under the pointer, or else the latest. */
function Chart({ spec, points, from }) {
  const series = spec.series(points.findLast((point) => point.record)?.record);
  const names = series.map(([name]) => name);
  const columns = series.map(([, read]) => points.map((p) => (p.record ? read(p.record, p.earlier) : null)));
  const [pointed, setPointed] = useState(null);
  const [box, plot] = [useRef(), useRef()];

  useLayoutEffect(() => {
    const size = () => ({ width: box.current.clientWidth, height: HEIGHT });
    const hooks = { setCursor: [({ cursor }) => setPointed(cursor.idx)] };
    plot.current = new uPlot(
      { ...plotOptions(spec, names), ...size(), hooks },
      [[], ...names.map(() => [])],
      box.current,
    );
    const resizing = new ResizeObserver(() => plot.current.setSize(size()));
    resizing.observe(box.current);
    return () => {
      resizing.disconnect();
      plot.current.destroy();
    };
  }, [String(names)]);
  useLayoutEffect(() => {
    plot.current.setData([points.map((point) => point.at), ...columns]);
  }, [String(names), points.at(-1)?.at]);

  const at = pointed ?? (from.stale ? -1 : points.length - 1);
  const entry = (name, index) =>
    el("span", el("strong", spec.format(columns[index][at])), el("small", swatch(index), name));
  return card(
    { title: spec.title, from, tools: !from.stale && el("span.note", spec.about) },
    el("div.legend", names.map(entry)),
    el("div.plot", { ref: box, class: columns.flat().every((value) => value == null) && "blank" }),
  );
}

function plotOptions({ tick, floor }, names) {
  const axis = { stroke: css("--muted"), font: "11px system-ui, sans-serif", ticks: { show: false } };
  return {
    padding: [8, HALF_A_TIME, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, sync: { key: "time" } },
    scales: {
      x: { range: ({ data }) => timeRange(data[0]) },
      y: { range: (_, low, high) => [0, Math.max(floor, (high ?? 0) * 1.1)] },
    },
    axes: [
      { ...axis, size: 22, space: 70, incrs: TICK_SECONDS, grid: { show: false }, values: (_, all) => all.map(clock) },
      { ...axis, size: 50, space: 26, grid: { stroke: css("--line"), width: 1 }, values: (_, all) => all.map(tick) },
    ],
    series: [
      {},
      ...names.map((_, index) => ({
        stroke: css(colour(index)),
        fill: index ? undefined : css("--wash"),
        width: 2,
        points: { show: false },
      })),
    ],
  };
}

function timeRange(times) {
  const end = times.at(-1) ?? Date.now() / 1000;
  return [Math.min(times[0] ?? end, end - MIN_SECONDS), end];
}

/** One point a record. Where the monitor was silent or Redis down, a point without one breaks the line. */
function toPoints(records) {
  const measured = records.filter((record) => record.recent);
  return measured.flatMap((record, index) => {
    const earlier = measured.find((one) => one.at >= record.at - record.recent.seconds - 0.5);
    const point = { at: record.at, record, earlier };
    return index && record.at - measured[index - 1].at > GAP_SECONDS ? [{ at: record.at - 1 }, point] : [point];
  });
}
