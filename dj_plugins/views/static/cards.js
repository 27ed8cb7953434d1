// A section of the recipe: its table of counts, and a card for each filter.

const COLUMNS = {
  rows_in: ["Rows in", "The rows that a run in recipe order brings to the op"],
  dropped: ["Dropped", "The rows that it drops in that run"],
  rejected: ["On its own", "The rows that it would drop if no op before it dropped any"],
  only: ["Only it", "The rows that it drops and no other filter would"],
  failed: ["Failed", "The rows on which it fails in that run"],
};

const percent = (part, all) => `${all ? ((100 * part) / all).toFixed(1) : "0.0"}%`;
const isMoved = (op) => Object.values(op.params ?? {}).some(({ value, now }) => value !== now);

function statChart({ stat, values, commonest, total }, scale) {
  if (values) {
    const chart = new Chart(stat, values, scale);
    chart.draw();
    return chart.element;
  }
  return html("div", { class: "chart" },
    html("div", { class: "chart-head" }, html("code", {}, stat), html("span", { class: "faint" }, "commonest values")),
    html("div", { class: "categories" }, commonest.flatMap(([value, count]) => [
      html("span", {}, value),
      html("span", { class: "meter" }, html("span", { style: `width:${percent(count, total)}` })),
      html("span", { class: "faint" }, percent(count, total)),
    ])));
}

class Section {
  /** `onMove` is called after any bound has moved. */
  constructor(data, onMove) {
    Object.assign(this, data, { onMove, figures: [], editors: new Map() });
    this.ops.forEach((op, at) => {
      const { name, index, kind, error } = this.counted.ops[at];
      Object.assign(op, { name, index, kind, error });
      for (const param of Object.values(op.params ?? {})) param.now = param.value;
    });
    this.tally = new Tally(data);
    this.atFirst = this.tally.count();
    this.remark = html("p", { class: "remark", role: "status" });
    this.element = html("section", {}, this.overview(), this.ops.filter((op) => op.kind === "filter").map((op) => this.card(op)));
    this.editors.forEach((editors) => editors.forEach((editor) => editor.draw()));
  }

  get moved() {
    return this.ops.some(isMoved);
  }

  /** An element that shows one count, of an op or else of the section. */
  figure(name, op) {
    const element = html("span", { "data-count": name });
    this.figures.push({ element, name, at: this.ops.indexOf(op) });
    return element;
  }

  overview() {
    const { after, until, rows_in: rowsIn, errors, errors_file: errorsFile } = this.counted;
    const columns = Object.keys(COLUMNS).filter((name) => name !== "failed" || this.visits.verdicts.includes(FAILED));
    const applies = (name, op) => op.kind === "filter" || !["rejected", "only"].includes(name);
    this.keptShare = html("span", { class: "faint" });
    this.headline = html("p", { class: "headline" },
      html("b", {}, this.figure("rows_out")),
      ` of ${whole(rowsIn)} rows${after && ` from ${after}`} ${until ? `go on to ${until}` : "kept"} `,
      this.keptShare);
    this.meters = this.ops.map(() => html("span"));
    return html("article", { class: "overview" },
      after && html("h2", {}, `After ${after}`),
      html("table", {},
        html("tr", {}, html("th", {}, "Op"),
          columns.map((name) => html("th", { title: COLUMNS[name][1] }, COLUMNS[name][0])),
          html("th", {}, "Share of its rows dropped")),
        this.ops.map((op, at) => html("tr", { "data-op": op.index },
          html("td", {}, op.kind === "filter" ? this.link(op) : op.name),
          columns.map((name) => html("td", {}, applies(name, op) && this.figure(name, op))),
          html("td", {}, html("span", { class: "meter failing" }, this.meters[at]))))),
      errors > 0 && html("p", { class: "remark" }, `Rows that could not be read or mapped: ${whole(errors)}. See ${errorsFile}.`),
      this.remark);
  }

  link(op) {
    return html("button", { class: "link", click: () => byId(`op${op.index}`).scrollIntoView() }, op.name);
  }

  card(op) {
    const scale = 1 / this.share;
    const editors = op.ranges.map((range) => new RangeEditor(op, range, scale, (values) => this.move(op, values)));
    this.editors.set(op, editors);
    const figure = (name) => html("span", { title: COLUMNS[name][1] }, html("b", {}, this.figure(name, op)), COLUMNS[name][0]);
    const verdicts = ["dropped", "kept"].map((verdict) =>
      exampleColumn(verdict, op.examples[verdict].map((example) => quoted(example, verdict))));
    return html("article", { id: `op${op.index}`, class: "card" },
      html("header", {},
        html("div", {}, html("h2", {}, op.name), html("p", { class: "faint" }, op.summary)),
        html("div", { class: "figures" }, ["dropped", "rejected", "only"].map(figure))),
      op.error && html("p", { class: "remark" }, `It fails on some rows, first with: ${op.error}`),
      editors.map((editor) => editor.element),
      html("div", { class: "range" },
        html("div", {},
          op.stats.map((stat) => statChart(stat, scale)),
          !editors.length && html("p", { class: "faint" }, "No bound to move: its verdicts here are not those of a range.")),
        !editors.length && html("div", { class: "examples" }, verdicts)));
  }

  move(op, values) {
    for (const [name, value] of values) op.params[name].now = value;
    this.tally.judge(op);
    this.editors.get(op).forEach((editor) => editor.draw());
    this.onMove(this);
  }

  reset() {
    for (const op of this.ops.filter(isMoved)) {
      this.move(op, Object.entries(op.params).map(([name, { value }]) => [name, value]));
    }
  }

  /** Where the page holds a share of the rows, their change is scaled and added to the true count. */
  recount() {
    const now = this.tally.count();
    const of = (counts, name, at) => (at < 0 ? counts : counts.ops[at])[name];
    const count = (name, at) => Math.max(0, Math.round(
      of(this.counted, name, at) + (of(now, name, at) - of(this.atFirst, name, at)) / this.share));
    const firstMoved = this.ops.findIndex(isMoved);
    const guessed = this.ops.some((op, at) => op.kind !== "filter" && !op.groups && at > firstMoved);
    this.estimated = firstMoved >= 0 && (this.share < 1 || guessed);
    for (const { element, name, at } of this.figures) {
      element.textContent = `${this.estimated ? "≈" : ""}${whole(count(name, at))}`;
    }
    this.meters.forEach((meter, at) => (meter.style.width = percent(count("dropped", at), count("rows_in", at))));
    const change = count("rows_out", -1) - this.counted.rows_out;
    const gain = change ? `, ${change > 0 ? "+" : "−"}${whole(Math.abs(change))}` : "";
    this.keptShare.textContent = `(${percent(count("rows_out", -1), this.counted.rows_in)}${gain})`;
  }

  /** `stale` says that a bound of an earlier section has moved. */
  explain(stale) {
    const remarks = [
      stale && `These counts are for the rows that ${this.counted.after} gave with the old bounds. Analyse the changed recipe to renew them.`,
      this.share < 1 && `The page holds ${percent(this.share, 1)} of the rows, so moving a bound gives estimates. For exact counts, raise --page-rows.`,
      this.share === 1 && this.estimated && "A deduplicator has too many candidate pairs for the page, so the counts are estimates.",
    ];
    this.remark.textContent = remarks.filter(Boolean).join(" ");
    this.headline.classList.toggle("stale", stale);
  }
}
