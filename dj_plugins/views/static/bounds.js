// One range of a filter: its chart with handles, boxes to type in, suggestions and examples.

const EXAMPLES_PER_SIDE = 3;

const SUGGESTIONS = {
  "3 sigma": (d) => [d.mean - 3 * d.sigma, d.mean + 3 * d.sigma],
  "1st–99th percentile": (d) => [d.quantile(0.01), d.quantile(0.99)],
  "5th–95th percentile": (d) => [d.quantile(0.05), d.quantile(0.95)],
};

const isUnlimited = (bound) => bound === null || Math.abs(bound) >= 2 ** 53;

/** Why the recipe would refuse this value of a parameter, if it would. */
function objection(op, name, value) {
  const { whole: wholeOnly, ge, gt, le, lt } = op.params[name];
  const other = (from, to) => (name.startsWith(from) && op.params[name.replace(from, to)]?.now) ?? false;
  const [least, most] = [other("max_", "min_"), other("min_", "max_")];
  if (!Number.isFinite(value)) return "give a number";
  if (wholeOnly && !Number.isInteger(value)) return "give a whole number";
  if (least !== false && value < least) return `it is below the minimum, ${least}`;
  if (most !== false && value > most) return `it is above the maximum, ${most}`;
  if (value < ge || value <= gt) return `it must be ${gt === undefined ? `${ge} or more` : `above ${gt}`}`;
  if (value > le || value >= lt) return `it must be ${lt === undefined ? `${le} or less` : `below ${lt}`}`;
  return "";
}

function quoted(example, verdict) {
  return html("figure", { class: `example ${verdict}` },
    html("figcaption", {},
      example.shown && html("b", {}, example.shown),
      html("span", { class: "faint", title: example.place }, example.place.split("/").at(-1))),
    html("blockquote", { click: ({ currentTarget }) => currentTarget.classList.toggle("open") }, example.text));
}

function exampleColumn(heading, figures) {
  return html("div", {}, html("h3", {}, heading), figures.length ? figures : html("p", { class: "faint" }, "No rows."));
}

class RangeEditor {
  /** `move` is called with new values by parameter. */
  constructor(op, range, scale, move) {
    Object.assign(this, { op, range, move });
    const number = op.ranges.indexOf(range);
    this.chart = new Chart(range.stat, op.checks.values.filter((_, at) => op.checks.ranges[at] === number), scale, {
      marks: () => endsOf(op, range).filter(Number.isFinite),
      passes: () => rangeTest(op, range),
      onDraw: () => this.placeHandles(),
    });
    this.ends = range.ends.flatMap((name, side) => (typeof name === "string" ? [this.makeEnd(name, side)] : []));
    this.problem = html("span", { class: "problem", role: "alert" });
    this.examples = html("div", { class: "examples" });
    this.tabs = html("div", { class: "buttons" }, this.ends.map((end) => end.tab));
    const { axis, distribution } = this.chart;
    const cuts = (end) => axis && distribution.rank((v) => v >= this.valueOf(end)) % distribution.size;
    this.focus = this.ends.find(cuts) ?? this.ends[0];
    this.chart.canvas.append(...this.ends.map((end) => end.handle));
    this.element = html("div", { class: "range" },
      html("div", {},
        this.chart.element,
        html("div", { class: "buttons" }, this.ends.map((end) => end.label), this.problem),
        axis && html("div", { class: "buttons" }, html("span", { class: "faint" }, "Suggested"), this.suggestions())),
      html("div", {}, this.tabs, this.examples));
  }

  valueOf({ side }) {
    return endsOf(this.op, this.range)[side];
  }

  makeEnd(name, side) {
    const end = { name, side };
    const [top, floor] = [CHART.top - 4, CHART.height - CHART.bottom];
    end.input = html("input", {
      name, inputmode: "decimal", placeholder: "none", input: () => this.onType(end), blur: () => this.draw(),
    });
    end.label = html("label", {}, html("code", {}, name), end.input);
    end.tab = html("button", { class: "small", click: () => this.look(end) }, `Rows around ${name}`);
    end.caption = svg("text", { y: top - 11 });
    end.handle = svg("g", {
      class: "handle", "data-param": name, tabindex: 0, role: "slider", "aria-label": name,
      pointerdown: (event) => end.handle.setPointerCapture(event.pointerId),
      pointermove: (event) => end.handle.hasPointerCapture(event.pointerId) && this.onDrag(end, event),
      keydown: (event) => this.onKey(end, event),
    },
    svg("rect", { class: "grip", x: -8, y: top - 8, width: 16, height: floor - top + 8 }),
    svg("path", { d: `M0 ${top}V${floor}` }), svg("circle", { cy: top, r: 5.5 }), end.caption);
    return end;
  }

  suggestions() {
    const { distribution } = this.chart;
    return Object.entries(SUGGESTIONS).map(([label, suggest]) => {
      const values = this.ends.map(({ name, side }) => {
        // Rounded outwards, so that the rows on the suggested value itself stay inside.
        const [value, outwards] = [suggest(distribution)[side], side ? Math.ceil : Math.floor];
        const { whole: wholeOnly, ge = -Infinity, le = Infinity } = this.op.params[name];
        const exact = Number(value.toPrecision(4)) === value;
        const step = 10 ** (Math.floor(Math.log10(Math.abs(value))) - 3);
        const rounded = wholeOnly || distribution.whole ? outwards(value)
          : exact ? value : Number((outwards(value / step) * step).toPrecision(4));
        const least = distribution.quantile(0) >= 0 ? Math.max(0, ge) : ge;
        return [name, Math.min(le, Math.max(least, rounded))];
      });
      const shown = values.map(([, value]) => brief(value)).join(" to ");
      return html("button", { class: "small", click: () => this.propose(values) }, `${label}: `, html("b", {}, shown));
    });
  }

  /** Move bounds, given as pairs of a name and a value, if the recipe would take them. */
  propose(values) {
    const params = { ...this.op.params };
    for (const [name, now] of values) params[name] = { ...params[name], now };
    const problems = values.map(([name, value]) => [name, objection({ params }, name, value)]);
    const [name, problem] = problems.find(([, text]) => text) ?? [];
    this.problem.textContent = problem ? `${name}: ${problem}` : "";
    if (!problem) this.move(values);
  }

  onType(end) {
    const text = end.input.value.trim();
    this.focus = end;
    const { value } = this.op.params[end.name];
    if (!text && isUnlimited(value)) this.move([[end.name, value]]);
    else this.propose([[end.name, text ? Number(text) : NaN]]);
  }

  onDrag(end, { clientX }) {
    const { left, width } = this.chart.canvas.getBoundingClientRect();
    const x = ((clientX - left) / width) * CHART.width;
    this.slide(end, this.chart.axis.roundValue(Math.min(CHART.width - CHART.right, Math.max(CHART.left, x))));
  }

  onKey(end, event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    const { axis } = this.chart;
    const x = axis.x(this.valueOf(end));
    const least = this.op.params[end.name].whole || this.chart.distribution.whole ? 1 : 0;
    const step = Math.abs(axis.value(x + 4 * direction) - axis.value(x));
    this.slide(end, step < least ? axis.value(x) + direction : axis.roundValue(x + 4 * direction));
  }

  /** Move a bound as far towards the value as it can go. */
  slide(end, value) {
    const { whole: wholeOnly, ge = -Infinity, le = Infinity } = this.op.params[end.name];
    const [low, high] = endsOf(this.op, this.range);
    const [least, most] = end.side ? [Math.max(low, ge), le] : [ge, Math.min(high, le)];
    const rounded = wholeOnly || this.chart.distribution.whole ? Math.round(value) : value;
    this.focus = end;
    this.propose([[end.name, Math.min(most, Math.max(least, rounded)) + 0]]);
  }

  look(end) {
    this.focus = end;
    this.draw();
  }

  placeHandles() {
    const xs = endsOf(this.op, this.range).map((value) => this.chart.axis.x(value));
    for (const end of this.ends) {
      const [x, value] = [xs[end.side], this.valueOf(end)];
      end.handle.setAttribute("transform", `translate(${x})`);
      end.handle.setAttribute("aria-valuetext", value);
      end.caption.textContent = isUnlimited(value) ? "no limit" : brief(value);
      const crowded = this.ends.length > 1 && xs[1] - xs[0] < 70;
      const atRight = x > CHART.width - 50;
      const outwards = end.side && !atRight ? "start" : end.side || xs[1] <= CHART.width - 50 ? "end" : "none";
      const anchor = crowded ? outwards : atRight ? "end" : "middle";
      end.caption.setAttribute("text-anchor", anchor);
      end.caption.setAttribute("visibility", anchor === "none" ? "hidden" : "visible");
    }
  }

  draw() {
    this.chart.draw();
    this.problem.textContent = "";
    for (const end of this.ends) {
      const { now } = this.op.params[end.name];
      if (document.activeElement !== end.input || Number(end.input.value) !== now) {
        end.input.value = isUnlimited(now) ? "" : now;
      }
      end.tab.setAttribute("aria-pressed", end === this.focus);
    }
    this.drawExamples();
  }

  drawExamples() {
    const { op, range, focus } = this;
    const [bound, passes] = [this.valueOf(focus), rangeTest(op, range)];
    // A row on the bound itself belongs with the rows whose verdict it shares.
    const inside = op.closed[focus.side] !== op.reversed;
    const tieIsBelow = inside === Boolean(focus.side);
    const split = range.examples.filter(({ value }) => value < bound || (value === bound && tieIsBelow)).length;
    const figures = (examples) => examples.map((example) =>
      quoted({ ...example, shown: brief(example.value) }, passes(example.value) ? "kept" : "dropped"));
    const below = range.examples.slice(Math.max(0, split - EXAMPLES_PER_SIDE), split).reverse();
    this.examples.replaceChildren(
      exampleColumn("Below", figures(below)),
      exampleColumn("Above", figures(range.examples.slice(split, split + EXAMPLES_PER_SIDE))));
  }
}
