// A section of the recipe: its table of counts, and a card for each filter.

const COLUMNS = {
  rows_in: ["Rows in", "The rows that a run in recipe order brings to the op"],
  dropped: ["Dropped", "The rows that it drops in that run"],
  rejected: ["On its own", "The rows that it would drop if no op before it dropped any"],
  only: ["Only it", "The rows that it drops and no other filter would"],
  failed: ["Failed", "The rows on which it fails in that run"],
  added: ["Added", "The rows that it adds in that run, by splitting others"],
};

const COLUMNS_OF = {
  filter: ["rows_in", "dropped", "rejected", "only", "failed"],
  deduplicator: ["rows_in", "dropped", "failed"],
  mapper: ["rows_in", "dropped", "failed", "added"],
  condition: ["failed"],
  selector: ["failed"],
};

const percent = (part, all) => `${all ? ((100 * part) / all).toFixed(1) : "0.0"}%`;
const rowCount = (count) => `${whole(count)} ${count === 1 ? "row" : "rows"}`;
const isMoved = (op) => Object.values(op.params ?? {}).some(({ value, now }) => value !== now);
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));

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
  /** `tuning` has the bounds to start from, and `onMove` is called after any has moved. */
  constructor(data, tuning, onMove) {
    Object.assign(this, data, { onMove, figures: [], editors: new Map(), failureRemarks: new Map() });
    this.ops.forEach((op, at) => {
      const { name, index, kind, error, guarded_error: guardedError } = this.counted.ops[at];
      Object.assign(op, { name, index, kind, error, guardedError });
    });
    this.tally = new Tally(data);
    this.atFirst = this.tally.count();
    this.quotes = new Quotes(this.examples);
    const filters = this.ops.filter((op) => op.kind === "filter");
    filters.forEach((op, at) => {
      op.examples = this.examples.filters[at];
      this.restore(op, tuning[op.index]);
    });
    this.remark = html("p", { class: "remark", role: "status" });
    this.element = html("section", {}, this.overview(), filters.map((op) => this.card(op)));
    this.editors.forEach((editors) => editors.forEach((editor) => editor.draw()));
  }

  restore(op, stored) {
    for (const param of Object.values(op.params)) param.now = param.value;
    op.ranges.forEach((range, at) => (range.suggestions = stored?.suggestions[at] ?? []));
    if (!stored) return;
    for (const [name, value] of stored.bounds) op.params[name].now = value;
    this.tally.judge(op);
  }

  get isSample() {
    return DATA.sample && DATA.sample < this.inputRows;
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

  makeHeadline() {
    const { after, until } = this;
    const [rowsIn, source] = [whole(this.counted.rows_in), after && ` from ${after}`];
    const fate = until ? `go on to ${until}` : "kept";
    this.keptShare = html("span", { class: "faint" });
    this.caveat = html("span", { class: "caveat" });
    // Split rows can outnumber the input, so the share is that of the rows which they came from.
    const words = this.splits
      ? [` rows ${fate}, made from `, this.figure("sources_kept"), ` of ${rowsIn} rows${source} `]
      : [` of ${rowsIn} rows${source} ${fate} `];
    this.headline = html("p", { class: "headline" }, html("b", {}, this.figure("rows_out")), words, this.keptShare, this.caveat);
  }

  get splits() {
    return this.tally.splits || this.counted.ops.some((op) => op.added);
  }

  overview() {
    const canFail = this.visits.verdicts.includes(FAILED) || this.ops.some((op) => op.error);
    const columns = Object.keys(COLUMNS).filter((name) => ({ failed: canFail, added: this.splits })[name] ?? true);
    this.makeHeadline();
    this.meters = this.ops.map(() => html("span"));
    this.sum = html("p", { class: "sum faint" });
    return html("article", { class: "overview" },
      this.after && html("h2", {}, `After ${this.after}`),
      html("table", {},
        html("tr", {}, html("th", {}, "Op"),
          columns.map((name) => html("th", { title: COLUMNS[name][1] }, COLUMNS[name][0])),
          html("th", {}, "Share of its rows dropped")),
        this.ops.map((op, at) => html("tr", { "data-op": op.index },
          html("td", {}, op.kind === "filter" ? this.link(op) : op.name),
          columns.map((name) => html("td", {}, COLUMNS_OF[op.kind].includes(name) && this.figure(name, op))),
          html("td", {}, COLUMNS_OF[op.kind].includes("dropped") && html("span", { class: "meter failing" }, this.meters[at]))))),
      this.sum,
      this.ops.filter((op) => op.kind !== "filter").map((op) => this.failureRemark(op)),
      this.remark);
  }

  failureRemark(op) {
    this.failureRemarks.set(op, html("p", { class: "remark" }));
    return this.failureRemarks.get(op);
  }

  link(op) {
    return html("button", { class: "link", click: () => byId(`op${op.index}`).scrollIntoView() }, op.name);
  }

  card(op) {
    const scale = 1 / this.share;
    const editors = op.ranges.map((range) => new RangeEditor(op, range, scale, this.quotes, (values) => this.move(op, values)));
    this.editors.set(op, editors);
    const figure = (name) => html("span", { title: COLUMNS[name][1] }, html("b", {}, this.figure(name, op)), COLUMNS[name][0]);
    return html("article", { id: `op${op.index}`, class: "card" },
      html("header", {},
        html("div", {}, html("h2", {}, op.name), html("p", { class: "faint" }, withCode(op.summary))),
        html("div", { class: "figures" }, ["dropped", "rejected", "only"].map(figure))),
      this.failureRemark(op),
      editors.map((editor) => editor.element),
      html("div", { class: "range" },
        html("div", {},
          op.stats.map((stat) => statChart(stat, scale)),
          !editors.length && html("p", { class: "faint" }, "No bound to move: its verdicts here are not those of a range.")),
        !editors.length && verdictExamples(op, this.quotes)));
  }

  move(op, values) {
    for (const [name, value] of values) op.params[name].now = value;
    this.tally.judge(op);
    this.editors.get(op).forEach((editor) => editor.draw());
    this.onMove(this);
  }

  reset() {
    for (const op of this.ops.filter(isMoved)) {
      for (const range of op.ranges) range.suggestions = [];
      this.move(op, Object.entries(op.params).map(([name, { value }]) => [name, value]));
    }
  }

  /** Where the page holds a share of the rows, their change is scaled and added to the true count. */
  recount() {
    const now = this.tally.count();
    const of = (counts, name, at) => (at < 0 ? counts : counts.ops[at])[name];
    const scaled = (name, at) => Math.max(0, Math.round(
      of(this.counted, name, at) + (of(now, name, at) - of(this.atFirst, name, at)) / this.share));
    // An estimate can overshoot what is possible.
    const most = (name, at) => {
      if (at >= 0) return ["dropped", "failed"].includes(name) && COLUMNS_OF[this.ops[at].kind].includes("rows_in") ? scaled("rows_in", at) : Infinity;
      return name === "rows_out" && this.splits ? Infinity : this.counted.rows_in;
    };
    const count = (name, at = -1) => Math.min(scaled(name, at), most(name, at));
    const firstMoved = this.ops.findIndex(isMoved);
    this.guessed = this.ops.find((op, at) => op.kind === "deduplicator" && !op.groups && at > firstMoved);
    this.estimated = firstMoved >= 0 && (this.share < 1 || Boolean(this.guessed));
    const shown = (number) => `${this.estimated ? "≈" : ""}${whole(number)}`;
    for (const { element, name, at } of this.figures) element.textContent = shown(count(name, at));
    this.meters.forEach((meter, at) => (meter.style.width = percent(count("dropped", at), count("rows_in", at))));
    this.rowsOut = count("rows_out");
    const change = this.rowsOut - this.counted.rows_out;
    const gain = change ? `, ${change > 0 ? "+" : "−"}${whole(Math.abs(change))}` : "";
    this.keptShare.textContent = `(${percent(count("sources_kept"), this.counted.rows_in)}${gain})`;

    const total = (name) => this.ops.reduce((sum, _, at) => sum + count(name, at), 0);
    const failed = total("failed") + (this.failedBeforeAreIn ? this.failedBefore : 0);
    this.sum.textContent = [
      `${rowCount(this.counted.rows_in)} in`,
      this.splits && `+ ${shown(total("added"))} added`,
      `− ${shown(total("dropped"))} dropped − ${shown(failed)} failed = ${shown(count("rows_out"))}`,
    ].filter(Boolean).join(" ");
    this.ops.forEach((op, at) => (this.failureRemarks.get(op).textContent = this.failures(op, count("failed", at))));
    this.stopsAt = this.isStrict && this.failedBefore ? "a row that fails before it comes here"
      : this.ops.find((op, at) => count("failed", at) && (op.stopsRun || this.isStrict))?.name;
  }

  failures(op, count) {
    const [subject, error] = [op.kind === "filter" ? "It" : op.name, op.error || op.guardedError];
    const listed = op.error ? ` Those with the recipe's own bounds are in ${this.errorsFile}.` : "";
    if (count) return `${subject} fails on ${this.estimated ? "about " : ""}${rowCount(count)}.${listed} One error is: ${error}`;
    return error ? `${subject} would fail on some rows that earlier ops drop, for example with: ${error}` : "";
  }

  /** Says where the counts may not be those of a run. `stale` is whether an earlier section has moved. */
  explain(stale, endsTheCounts) {
    const lost = this.after ? "failed before this section" : "could not be read";
    const caveats = [
      [this.stopsAt, "a run would stop", `A run would stop at ${this.stopsAt}, and write nothing, because skip_op_error is false.`],
      [stale, "out of date", `These counts are for the rows that ${this.after} gave with the old bounds. Analyse the changed recipe to renew them.`],
      [this.isSample, "sample", `These counts are for a sample of the ${rowCount(this.inputRows)} of the input, so they are not those of a run.`],
      [this.share < 1, this.estimated && "estimate", `The page holds ${percent(this.share, 1)} of the rows, so moving a bound gives estimates. For exact counts, raise --page-rows.`],
      [this.share === 1 && this.estimated, "estimate", `The page cannot work out which rows ${this.guessed?.name} keeps with other bounds, so the counts are estimates. Analyse the changed recipe for exact ones.`],
      [this.unrepeatable.length, "a run may differ", `A run may have other counts, because the results of ${this.unrepeatable.join(", ")} can differ from one call to the next.`],
      [endsTheCounts && this.until, "not the final count", `The analysis ends at ${this.until}. Only a run tells how many rows are kept from there on.`],
      [this.failedBefore, "", `${rowCount(this.failedBefore)} ${lost}. See ${this.errorsFile}.`],
    ].filter(([applies]) => applies);
    this.caveat.textContent = caveats.map(([, label]) => label).filter(Boolean).join(", ");
    this.remark.textContent = caveats.map(([, , sentence]) => sentence).join(" ");
    this.headline.classList.toggle("stale", stale);
  }
}
