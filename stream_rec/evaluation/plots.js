// Draws the plots of the evaluation page from the JSON in #figures. Names reach only a canvas or textContent.

const { k, models } = JSON.parse(document.getElementById("figures").textContent);

const INK = "#1c2430";
const AXIS = { stroke: INK, font: "12px system-ui, sans-serif", grid: { stroke: "#e6eaf0", width: 1 }, ticks: { show: false } };
const ROW_HEIGHT = 28;
const PLOT_HEIGHT = 260;

// Hues a golden angle apart stay distinct for any number of models.
const colour = (index) => `hsl(${(212 + 137.5 * index) % 360} 62% ${[42, 55, 32][index % 3]}%)`;
const fromZero = (most) => [0, 1.08 * most || 1];

/** A plot as wide as its element, without uPlot's legend: the bars are the key to the colours. */
function plot(id, height, options, data) {
  const element = document.getElementById(id);
  const size = () => ({ width: element.clientWidth, height });
  const chart = new uPlot({ ...size(), legend: { show: false }, cursor: { show: false }, ...options }, data, element);
  new ResizeObserver(() => chart.setSize(size())).observe(element);
}

/** One row for each model: a bar, its interval, and a ring for the list as cached. */
function drawBars(chart) {
  const { ctx } = chart;
  const unit = devicePixelRatio;
  const x = (value) => chart.valToPos(value, "x", true);
  models.forEach(({ ndcg, low, high, cached }, index) => {
    const y = chart.valToPos(index, "y", true);
    ctx.save();
    ctx.fillStyle = colour(index);
    ctx.fillRect(x(0), y - 10 * unit, x(ndcg) - x(0), 20 * unit);
    ctx.fillStyle = ctx.strokeStyle = INK;
    if (high !== null) ctx.fillRect(x(Math.max(low, 0)), y - unit, x(high) - x(Math.max(low, 0)), 2 * unit);
    if (cached !== null) {
      ctx.fillStyle = "white";
      ctx.lineWidth = unit;
      const ring = new Path2D();
      ring.arc(x(cached), y, 4 * unit, 0, 2 * Math.PI);
      ctx.fill(ring);
      ctx.stroke(ring);
    }
    ctx.restore();
  });
}

function plotNdcg() {
  for (const { name } of models) {
    const label = document.getElementById("names").appendChild(document.createElement("li"));
    label.textContent = label.title = name;
    label.style.lineHeight = `${ROW_HEIGHT}px`;
  }
  const most = Math.max(...models.flatMap(({ ndcg, high, cached }) => [ndcg, high, cached]));
  const axisHeight = 30;
  const options = {
    padding: [0, 16, 0, 12],
    scales: { x: { time: false, range: fromZero(most) }, y: { dir: -1, range: [-0.5, models.length - 0.5] } },
    axes: [{ ...AXIS, size: axisHeight }, { show: false }],
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { draw: [drawBars] },
  };
  plot("ndcg", ROW_HEIGHT * models.length + axisHeight, options, [[0, most], [0, 0]]);
}

/** `columns` has, for each model, a value or null at each of the ascending `xs`. */
function plotSeries(id, xs, columns, xRange, xAxis, pointSize) {
  const series = models.map((_, index) => ({
    stroke: colour(index),
    width: 1.5,
    points: { show: pointSize > 0, size: pointSize, fill: colour(index) },
  }));
  const options = {
    scales: { x: { time: false, range: xRange }, y: { range: (_, low, high) => fromZero(high) } },
    axes: [{ ...AXIS, size: 28, space: 30, labelFont: AXIS.font, labelSize: 18, ...xAxis }, AXIS],
    series: [{}, ...series],
  };
  plot(id, PLOT_HEIGHT, options, [xs, ...columns]);
}

function plotByDepth(measure) {
  const depths = Array.from({ length: k }, (_, index) => index + 1);
  const axis = { label: "K", incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000] };
  plotSeries(measure, depths, models.map((model) => model[measure]), [0.5, k + 0.5], axis, k > 30 ? 0 : 5);
}

function plotCoverage() {
  const ordered = [...models].sort((one, other) => one.coverage - other.coverage);
  const xs = ordered.map((model) => 100 * model.coverage);
  const columns = models.map((model) => ordered.map((other) => (other === model ? model.ndcg : null)));
  plotSeries("coverage", xs, columns, fromZero(xs.at(-1)), { label: "Coverage, %" }, 10);
}

plotNdcg();
plotByDepth("precision");
plotByDepth("recall");
plotCoverage();
