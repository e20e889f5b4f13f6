// The live charts, drawn from the records of the metrics topic.

import { SHARED, byId, colour, compact, count, el, fill, millis, percent, shortPercent, swatch } from "./dom.js";

const HEIGHT = 116;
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
    series: () => [["events", (r) => r.recent.events_per_second], ["lists", (r) => r.recent.lists_per_second]],
  },
  {
    title: "Lag",
    about: "waiting now",
    format: count,
    tick: compact,
    floor: 100,
    series: () => [["records", (r) => r.lag], ["users", (r) => r.users_waiting]],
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

/** The control comes last, here and in the table, so that a variant has one colour in both. */
export function variantNames(experiment) {
  if (!experiment) return ["default"];
  const others = Object.keys(experiment.variants).filter((name) => name !== SHARED && name !== experiment.control);
  return [...others, experiment.control];
}

function clickRate(name, record, earlier) {
  const [now, then] = [record, earlier].map((one) => one.experiment.variants[name]);
  const shown = now && then && now.impressions - then.impressions;
  return shown > 0 ? Math.max(now.clicks - then.clicks, 0) / shown : null;
}

const css = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

class Chart {
  constructor(spec) {
    this.spec = spec;
    this.legend = el("div.legend");
    this.canvas = el("div.plot");
    const heading = el("div.heading", el("h2", spec.title), el("span.note", spec.about));
    byId("charts").append(el("section.card.chart", heading, this.legend, this.canvas));
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(this.canvas);
  }

  size() {
    return { width: this.canvas.clientWidth, height: HEIGHT };
  }

  show(points, stale) {
    const series = this.spec.series(points.findLast((point) => point.record)?.record);
    const names = series.map(([name]) => name);
    const columns = series.map(([, read]) => points.map((p) => (p.record ? read(p.record, p.earlier) : null)));
    this.stale = stale;
    if (String(names) !== String(this.names)) this.build(names);
    this.plot.setData([points.map((point) => point.at), ...columns]);
    this.canvas.classList.toggle("blank", columns.flat().every((value) => value == null));
    this.writeLegend();
  }

  /** The values under the pointer, or else the latest. */
  writeLegend() {
    const { data, cursor } = this.plot;
    const at = cursor.idx ?? (this.stale ? -1 : data[0].length - 1);
    const entry = (name, index) =>
      el("span", el("strong", this.spec.format(data[index + 1][at])), el("small", swatch(index), name));
    fill(this.legend, this.names.map(entry));
  }

  build(names) {
    const { tick, floor } = this.spec;
    const axis = { stroke: css("--muted"), font: "11px system-ui, sans-serif", ticks: { show: false } };
    const clock = (at) => new Date(at * 1000).toLocaleTimeString("en-GB");
    const options = {
      ...this.size(),
      padding: [8, 4, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: "time" } },
      hooks: { setCursor: [() => this.plot && this.writeLegend()] },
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
    this.plot?.destroy();
    this.plot = null;
    this.names = names;
    this.plot = new uPlot(options, [[], ...names.map(() => [])], this.canvas);
  }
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

let charts;

export function showCharts(records, stale) {
  charts ??= CHARTS.map((spec) => new Chart(spec));
  const points = toPoints(records);
  for (const chart of charts) chart.show(points, stale);
}
