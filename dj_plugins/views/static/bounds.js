// One range of a filter: its chart with handles, boxes to type in, suggestions and examples.

/** Handles that are no further apart than this, on the chart, cannot be told apart by a pointer. */
const OVERLAP = 6;

const SUGGESTIONS = {
  "3 sigma": (d) => [d.mean - 3 * d.sigma, d.mean + 3 * d.sigma],
  "1st–99th percentile": (d) => [d.quantile(0.01), d.quantile(0.99)],
  "5th–95th percentile": (d) => [d.quantile(0.05), d.quantile(0.95)],
};

class RangeEditor {
  /** `move` is called with new values by parameter. */
  constructor(op, range, scale, quotes, move) {
    Object.assign(this, { op, range, move });
    const number = op.ranges.indexOf(range);
    this.chart = new Chart(range.stat, op.checks.values.filter((_, at) => op.checks.ranges[at] === number), scale, {
      marks: () => endsOf(op, range).filter(Number.isFinite),
      passes: () => rangeTest(op, range),
      onDraw: () => this.placeHandles(),
    });
    this.ends = range.ends.flatMap((name, side) => (typeof name === "string" ? [this.makeEnd(name, side)] : []));
    this.problem = html("span", { class: "problem", role: "alert" });
    this.examples = new RangeExamples(op, range, quotes, this.chart, () => this.focus.side).panel;
    this.undoButton = html("button", { class: "small undo", click: () => this.undo() });
    this.resetButton = html("button", { class: "small", click: () => this.reset() }, "Reset");
    const { axis, distribution } = this.chart;
    const cuts = (end) => axis && distribution.rank((v) => v >= this.valueOf(end)) % distribution.size;
    this.focus = this.ends.find(cuts) ?? this.ends[0];
    this.suggestions = axis ? this.makeSuggestions() : [];
    this.chart.canvas.append(...this.ends.map((end) => end.handle));
    this.element = html("div", { class: "range" },
      html("div", {},
        this.chart.element,
        html("div", { class: "buttons" }, this.ends.map((end) => end.box.element), this.resetButton, this.problem),
        axis && html("div", { class: "buttons" },
          html("span", { class: "faint" }, "Suggested"), this.suggestions.map(({ button }) => button), this.undoButton)),
      html("div", {},
        html("div", { class: "buttons" }, this.ends.map((end) => end.tab), this.examples.more),
        this.examples.element));
  }

  valueOf({ side }) {
    return endsOf(this.op, this.range)[side];
  }

  /** The least that a handle or a suggestion sets. A maximum stops short of a 0 that lifts it. */
  floorOf({ name, side }) {
    const { whole: wholeOnly, isOffAtZero, ge = -Infinity } = this.op.params[name];
    if (!isOffAtZero || !side) return ge;
    const { distribution } = this.chart;
    const smallest = distribution.sorted[distribution.rank((value) => value > 0)] ?? 0.001;
    return wholeOnly ? 1 : Number(`1e${Math.ceil(Math.log10(smallest)) - 1}`);
  }

  makeEnd(name, side) {
    const end = { name, side };
    const [top, floor] = [CHART.top - 4, CHART.height - CHART.bottom];
    const type = (value) => {
      this.focus = end;
      return this.tryBounds([[name, value]]);
    };
    end.box = new BoundBox(name, this.op.params[name], type, (problem) => (this.problem.textContent = `${name}: ${problem}`));
    end.tab = html("button", { class: "small", click: () => this.look(end) }, `Rows around ${name}`);
    end.caption = svg("text", { y: top - 11 });
    end.handle = svg("g", {
      class: "handle", "data-param": name, tabindex: 0, role: "slider", "aria-label": name,
      pointerdown: (event) => this.onGrab(end, event),
      pointermove: (event) => end.handle.hasPointerCapture(event.pointerId) && this.onDrag(event),
      keydown: (event) => this.onKey(end, event),
    },
    svg("rect", { class: "grip", x: -8, y: top - 8, width: 16, height: floor - top + 8 }),
    svg("path", { d: `M0 ${top}V${floor}` }), svg("circle", { cy: top, r: 5.5 }), end.caption);
    return end;
  }

  makeSuggestions() {
    const { distribution } = this.chart;
    return Object.entries(SUGGESTIONS).map(([label, suggest]) => {
      const values = this.ends.map(({ name, side }) => {
        // Rounded outwards, so that the rows on the suggested value itself stay inside.
        const [value, outwards] = [suggest(distribution)[side], side ? Math.ceil : Math.floor];
        const [{ whole: wholeOnly, le = Infinity }, ge] = [this.op.params[name], this.floorOf({ name, side })];
        const exact = Number(value.toPrecision(4)) === value;
        const step = 10 ** (Math.floor(Math.log10(Math.abs(value))) - 3);
        const rounded = wholeOnly || distribution.whole ? outwards(value)
          : exact ? value : Number((outwards(value / step) * step).toPrecision(4));
        const least = distribution.quantile(0) >= 0 ? Math.max(0, ge) : ge;
        return [name, Math.min(le, Math.max(least, rounded))];
      });
      const shown = values.map(([, value]) => brief(value)).join(" to ");
      const click = () => (this.lastSuggestion?.label === label && this.holds(values) ? this.undo() : this.suggest(label, values));
      return { label, values, button: html("button", { class: "small", click }, `${label}: `, html("b", {}, shown)) };
    });
  }

  holds(values) {
    return values.every(([name, value]) => this.op.params[name].now === value);
  }

  /** The latest suggestion that was taken, as long as a bound is still where it put it. */
  get lastSuggestion() {
    const last = this.range.suggestions.at(-1);
    return last?.after.some((pair) => this.holds([pair])) ? last : undefined;
  }

  suggest(label, after) {
    if (this.holds(after)) return;
    const before = after.map(([name]) => [name, this.op.params[name].now]);
    this.range.suggestions.push({ label, before, after });
    if (!this.propose(after)) this.range.suggestions.pop();
  }

  /** A bound that was moved by hand since the suggestion stays where it is. */
  undo() {
    const last = this.range.suggestions.pop();
    if (!this.propose(last.before.filter((_, at) => this.holds([last.after[at]])))) this.range.suggestions.push(last);
  }

  get original() {
    return this.ends.map(({ name }) => [name, this.op.params[name].value]);
  }

  reset() {
    this.range.suggestions = [];
    this.propose(this.original);
  }

  /** Move bounds, given as pairs of a name and a value. If the recipe would refuse, return why. */
  tryBounds(values) {
    const params = { ...this.op.params };
    for (const [name, now] of values) params[name] = { ...params[name], now };
    const problem = values.map(([name, value]) => objection(params, name, value)).find(Boolean);
    if (!problem) this.move(values);
    return problem;
  }

  /** Returns whether the bounds were moved. If not, the page says why. */
  propose(values) {
    const problem = this.tryBounds(values);
    if (problem) this.problem.textContent = `${values.map(([name]) => name).join(", ")}: ${problem}`;
    return !problem;
  }

  pointerX({ clientX }) {
    const { left, width } = this.chart.canvas.getBoundingClientRect();
    return ((clientX - left) / width) * CHART.width;
  }

  /** The upper handle is drawn over the lower, so the one that got the event may not be meant. */
  onGrab(end, event) {
    end.handle.setPointerCapture(event.pointerId);
    this.grabbedAt = this.pointerX(event);
    const xs = this.ends.map((each) => this.chart.axis.x(this.valueOf(each)));
    const nearest = this.ends.length > 1 ? this.ends[Number(this.grabbedAt > (xs[0] + xs[1]) / 2)] : end;
    this.dragged = xs[1] - xs[0] <= OVERLAP ? undefined : nearest;
    if (this.dragged) this.look(this.dragged);
  }

  onDrag(event) {
    const x = this.pointerX(event);
    // Of two handles in one place, a drag takes the one that is free to go its way.
    if (!this.dragged && Math.abs(x - this.grabbedAt) < 2) return;
    this.dragged ??= this.ends[Number(x > this.grabbedAt)];
    this.dragged.handle.focus({ preventScroll: true });
    this.slide(this.dragged, this.chart.axis.roundValue(Math.min(CHART.width - CHART.right, Math.max(CHART.left, x))));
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
    const [{ whole: wholeOnly, le = Infinity }, ge] = [this.op.params[end.name], this.floorOf(end)];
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
      const text = boundText(this.op.params[end.name], value);
      end.caption.textContent = isUnlimited(value) ? "no limit" : text.endsWith("B") ? text : brief(value);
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
      end.box.draw();
      end.tab.setAttribute("aria-pressed", end === this.focus);
    }
    const last = this.lastSuggestion;
    for (const { label, values, button } of this.suggestions) {
      button.setAttribute("aria-pressed", last?.label === label && this.holds(values));
    }
    this.undoButton.hidden = !last;
    this.undoButton.textContent = last ? "Undo" : "";
    this.undoButton.title = last ? `Undo the suggestion "${last.label}"` : "";
    this.resetButton.disabled = this.holds(this.original);
    this.examples.draw();
  }
}
