// A stat's values: their summary, and their histogram.

const CHART = { width: 640, height: 170, left: 46, right: 14, top: 26, bottom: 22 };
const BINS = 60;

const whole = (number) => number.toLocaleString("en");

function brief(number) {
  if (Math.abs(number) >= 1e15) return number.toExponential(2);
  return number.toLocaleString("en", Math.abs(number) >= 1000
    ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });
}

class Distribution {
  constructor(values) {
    this.sorted = values.filter(Number.isFinite).sort();
    this.size = this.sorted.length;
    this.mean = this.sorted.reduce((sum, value) => sum + value, 0) / this.size;
    const squares = this.sorted.reduce((sum, value) => sum + (value - this.mean) ** 2, 0);
    this.sigma = Math.sqrt(squares / this.size);
    this.whole = this.sorted.every(Number.isInteger);
  }

  quantile(share) {
    return this.sorted[Math.round(share * (this.size - 1))];
  }

  /** How many values come before the first for which `holds`, which must hold from there on. */
  rank(holds) {
    let [low, high] = [0, this.size];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (holds(this.sorted[middle])) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  /** Whether a linear axis would squeeze most values into its first bars. */
  get skewed() {
    const [least, most, greatest] = [0, 0.75, 1].map((share) => this.quantile(share));
    return least >= 0 && most > least && most - least < (greatest - least) / 12;
  }

  describe() {
    const figures = {
      min: this.quantile(0), median: this.quantile(0.5), mean: this.mean, σ: this.sigma, max: this.quantile(1),
    };
    return Object.entries(figures).map(([name, value]) => `${name} ${brief(value)}`).join(" · ");
  }
}

/** Maps values to the chart's x and back. The log scale is linear near zero, so it takes any sign. */
class Axis {
  constructor(distribution, marks, log) {
    const [least, greatest] = [distribution.quantile(0), distribution.quantile(1)];
    const reach = greatest - least || Math.abs(greatest) || 1;
    // A bound far outside the data, such as a default of 2^63, would leave it no room.
    const near = marks.filter((mark) => mark >= least - reach && mark <= greatest + reach);
    const [from, to] = [Math.min(least, ...near), Math.max(greatest, ...near)];
    const positive = distribution.rank((value) => value > 0);
    const unit = distribution.sorted[positive + ((distribution.size - positive) >> 6)] ?? 1;
    this.log = log;
    this.warp = log ? (value) => Math.asinh(value / unit) : (value) => value;
    this.unwarp = log ? (warped) => Math.sinh(warped) * unit : (warped) => warped;
    const margin = (this.warp(to) - this.warp(from) || this.warp(reach)) * 0.02;
    const half = distribution.whole && !log ? 0.5 : 0;
    [this.from, this.to] = [this.warp(from - half) - margin, this.warp(to + half) + margin];
    this.span = CHART.width - CHART.left - CHART.right;
  }

  x(value) {
    const share = (this.warp(value) - this.from) / (this.to - this.from);
    return CHART.left + Math.min(1, Math.max(0, share)) * this.span;
  }

  value(x) {
    return this.unwarp(this.from + ((x - CHART.left) / this.span) * (this.to - this.from));
  }

  /** The value at x, with no more digits than a pixel tells apart. */
  roundValue(x) {
    const digits = -Math.floor(Math.log10(this.value(x + 1) - this.value(x)));
    const value = this.value(x);
    if (digits <= 0) return Math.round(value / 10 ** -digits) * 10 ** -digits;
    return digits > 100 ? value : Number(value.toFixed(digits));
  }

  ticks() {
    const [from, to] = [this.unwarp(this.from), this.unwarp(this.to)];
    const power = 10 ** Math.floor(Math.log10((to - from) / 6));
    const step = [1, 2, 5, 10].map((n) => n * power).find((size) => (to - from) / size <= 7);
    const even = Array.from({ length: 8 }, (_, at) => (Math.ceil(from / step) + at) * step + 0);
    const powers = Array.from({ length: 30 }, (_, at) => 10 ** (at - 10));
    const ticks = [];
    for (const tick of this.log ? [0, ...powers, ...powers.map((p) => 3 * p), ...even] : even) {
      const clear = ticks.every((other) => Math.abs(this.x(other) - this.x(tick)) > 56);
      if (tick >= from && tick <= to && clear) ticks.push(tick);
    }
    return ticks;
  }

  /** The edges of the bars. For whole numbers they lie between them, so no bar is left empty. */
  edges(wholeNumbers) {
    const edges = Array.from({ length: BINS + 1 }, (_, at) => this.value(CHART.left + (at / BINS) * this.span));
    if (!wholeNumbers) return edges;
    if (this.log) return [...new Set([edges[0] - 1, ...edges, edges[BINS] + 1].map((e) => Math.round(e) + 0.5))];
    const [first, step] = [Math.floor(edges[0]) - 0.5, Math.ceil((edges[BINS] - edges[0]) / BINS) || 1];
    return Array.from({ length: Math.ceil((edges[BINS] - first) / step) + 1 }, (_, at) => first + at * step);
  }
}

/** Bars and axes. Of each bar, the share that `passes` rejects is drawn in another colour. */
function drawBars(distribution, axis, passes, cuts, scale) {
  const floor = CHART.height - CHART.bottom;
  const edges = axis.edges(distribution.whole);
  const ranks = edges.map((edge) => distribution.rank((value) => value >= edge));
  // Between these ranks, all values get the same verdict.
  const turns = cuts.flatMap((cut) => [(v) => v >= cut, (v) => v > cut].map((f) => distribution.rank(f)));
  const tallest = Math.max(1, ...ranks.slice(1).map((rank, at) => rank - ranks[at]));
  const bars = ranks.slice(1).flatMap((stop, at) => {
    const start = ranks[at];
    if (stop === start) return [];
    const stops = [start, ...turns.filter((turn) => turn > start && turn < stop).sort((a, b) => a - b), stop];
    const failing = stops.slice(1).reduce(
      (sum, rank, part) => sum + (passes(distribution.sorted[stops[part]]) ? 0 : rank - stops[part]), 0);
    const [x, right] = [axis.x(edges[at]), axis.x(edges[at + 1])];
    const height = Math.max(2, ((stop - start) / tallest) * (floor - CHART.top - 4));
    const box = { x, y: floor - height, width: Math.max(1, right - x - 1) };
    const [least, greatest] = [start, stop - 1].map((rank) => brief(distribution.sorted[rank]));
    return svg("g", { class: "bar" },
      svg("title", {}, `${least} to ${greatest}: ${whole(Math.round((stop - start) * scale))}`),
      svg("rect", { ...box, height, class: "passing" }),
      svg("rect", { ...box, height: (height * failing) / (stop - start), class: "failing" }));
  });
  const compact = Math.round(tallest * scale).toLocaleString("en", { notation: "compact" });
  return [
    ...bars,
    svg("path", { class: "axis", d: `M${CHART.left} ${floor}H${CHART.width - CHART.right}` }),
    svg("text", { x: CHART.left - 6, y: CHART.top + 12, "text-anchor": "end" }, compact),
    ...axis.ticks().flatMap((tick) => [
      svg("path", { class: "axis", d: `M${axis.x(tick)} ${floor}v4` }),
      svg("text", { x: axis.x(tick), y: floor + 16, "text-anchor": "middle" }, brief(tick)),
    ]),
  ];
}

/** A histogram with its heading. `marks` gives the bounds, and `passes` their test. */
class Chart {
  constructor(stat, values, scale, { marks = () => [], passes = () => () => true, onDraw } = {}) {
    Object.assign(this, { scale, marks, passes, onDraw, distribution: new Distribution(values) });
    this.bars = svg("g");
    this.canvas = svg("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}` }, this.bars);
    const toggle = html("button", { class: "small", click: () => setScale(!this.axis.log, true) }, "log scale");
    const setScale = (log, draw) => {
      this.axis = new Axis(this.distribution, marks(), log);
      toggle.setAttribute("aria-pressed", log);
      if (draw) this.draw();
    };
    const { size } = this.distribution;
    if (size) setScale(this.distribution.skewed);
    this.element = html("div", { class: "chart" },
      html("div", { class: "chart-head" },
        html("code", {}, stat),
        html("span", { class: "faint" }, size ? this.distribution.describe() : "no values"),
        size && toggle),
      size && this.canvas);
  }

  draw() {
    if (!this.axis) return;
    this.bars.replaceChildren(...drawBars(this.distribution, this.axis, this.passes(), this.marks(), this.scale));
    this.onDraw?.();
  }
}
