// Example rows: those on each side of a bound, or those that a filter without one drops and keeps.

const [FEW_EXAMPLES, MORE_EXAMPLES] = [3, 12];
const PICTURES_SHOWN = 3;

/** The rows that a section quotes. `analysis/example_data.py` packs them. */
class Quotes {
  constructor({ rows, files, thumbnails }) {
    Object.assign(this, { rows, files, thumbnails });
  }

  havePictures(numbers) {
    return numbers.some((number) => this.rows[number][4].length);
  }

  /** `items` has a value and a verdict for each of the row's pictures, and `item` is the one meant. */
  figure(number, kept, { value, items = [], item, isFixed } = {}) {
    const [file, line, text, count, pictures] = this.rows[number];
    const place = `${this.files[file]}, line ${line}`;
    const judged = count > 1 && items.length === count ? items : [];
    const meant = judged.length ? pictures.filter(([at]) => at === item) : [];
    const shown = [...new Set([...meant, ...pictures])].slice(0, PICTURES_SHOWN);
    const quote = html("blockquote", { click: () => figure.classList.toggle("open") }, text);
    const figure = html("figure", { class: `example ${kept ? "kept" : "dropped"}` },
      html("figcaption", {},
        value !== undefined && html("b", {}, brief(value)),
        html("em", { title: "The verdict of this filter on the whole row" },
          kept ? "passes" : "dropped", isFixed && " at any bound"),
        html("span", { class: "faint", title: place }, place.split("/").at(-1))),
      count > 0 && html("div", { class: "pictures", click: () => figure.classList.toggle("open") },
        shown.map((picture) => this.picture(picture, judged[picture[0]])),
        count > shown.length && html("span", { class: "faint" }, judged.length
          ? `${whole(judged.filter(({ passes }) => passes).length)} of ${whole(count)} pass`
          : `+${whole(count - shown.length)}`)),
      quote);
    return figure;
  }

  picture([, name, thumbnail, problem], item) {
    const verdict = item ? (item.passes ? "passing" : "failing") : "";
    return html("span", { class: `picture ${verdict}`, title: problem || name },
      problem ? html("span", { class: "unreadable faint" }, "cannot be shown")
        : html("img", { src: this.thumbnails[thumbnail], alt: name }),
      item?.value !== undefined && html("small", {}, brief(item.value)));
  }
}

/** Two columns of examples. `columns` is given how many rows each may have, and returns them. */
class ExamplePanel {
  constructor(withPictures, columns) {
    Object.assign(this, { columns, most: FEW_EXAMPLES });
    this.element = html("div", { class: `examples ${withPictures ? "with-pictures" : ""}` });
    this.more = html("button", { class: "small more", click: () => this.toggle() }, "More rows");
  }

  toggle() {
    this.most = this.most === FEW_EXAMPLES ? MORE_EXAMPLES : FEW_EXAMPLES;
    this.draw();
  }

  draw() {
    this.more.setAttribute("aria-pressed", this.most === MORE_EXAMPLES);
    this.element.replaceChildren(...this.columns(this.most).map(({ heading, note, figures }) =>
      html("div", {},
        html("h3", {}, heading, note && html("span", { class: "note" }, note)),
        figures.length ? figures : html("p", { class: "faint" }, "No rows."))));
  }
}

function verdictExamples(op, quotes) {
  const { dropped, kept } = op.examples;
  const panel = new ExamplePanel(quotes.havePictures([...dropped, ...kept]), (most) =>
    ["dropped", "kept"].map((heading) => ({
      heading,
      figures: op.examples[heading].slice(0, most).map((number) => quotes.figure(number, heading === "kept")),
    })));
  panel.draw();
  return html("div", {}, html("div", { class: "buttons" }, panel.more), panel.element);
}

/** The examples of one range, which are sorted by their values. */
class RangeExamples {
  /** `side` returns 0 or 1, for the bound around which rows are wanted. */
  constructor(op, range, quotes, chart, side) {
    const number = op.ranges.indexOf(range);
    Object.assign(this, op.examples.ranges[number], { op, range, number, quotes, chart, side });
    let start = 0;
    this.starts = op.examples.checks.sizes.map((size) => (start += size) - size);
    this.panel = new ExamplePanel(quotes.havePictures(op.examples.quotes), (most) => this.columns(most));
  }

  columns(most) {
    const { op, values } = this;
    const { distribution, scale } = this.chart;
    const bound = endsOf(op, this.range)[this.side()];
    // A row on the bound itself belongs with the rows whose verdict it shares.
    const inside = op.closed[this.side()] !== op.reversed;
    const tieIsAbove = inside !== Boolean(this.side());
    const isAbove = (value) => value > bound || (value === bound && tieIsAbove);
    const [split, rank] = [values.filter((value) => !isAbove(value)).length, distribution.rank(isAbove)];
    const closer = [
      split > 0 && rank - distribution.rank((value) => value > values[split - 1]),
      split < values.length && distribution.rank((value) => value >= values[split]) - rank,
    ].map((count) => Math.round(count * scale));
    const [below, above] = isUnlimited(bound) ? ["Below", "Above"]
      : tieIsAbove ? [`Below ${brief(bound)}`, `${brief(bound)} and above`] : [`${brief(bound)} and below`, `Above ${brief(bound)}`];
    return [[below, split - 1, -1], [above, split, 1]].map(([heading, first, step], at) => ({
      heading,
      note: closer[at] > 0 && `${whole(closer[at])} closer, not quoted`,
      figures: this.figures(first, step, most),
    }));
  }

  /** The rows from one example outwards. A row with several values there is shown once. */
  figures(first, step, most) {
    const found = new Map();
    for (let at = first; at >= 0 && at < this.values.length && found.size < most; at += step) {
      if (!found.has(this.rows[at])) found.set(this.rows[at], at);
    }
    return [...found].map(([row, at]) => {
      const items = this.itemsOf(row);
      const { quotes, itemsArePictures, checks } = this.op.examples;
      const needed = checks.needed[row];
      return this.quotes.figure(quotes[row], items.filter((item) => item.passes).length >= needed, {
        value: this.values[at],
        items: itemsArePictures ? items : [],
        item: this.items[at],
        isFixed: needed === 0 || needed > items.length,
      });
    });
  }

  /** For each item of a row, such as a picture: whether it passes, and its value in this range. */
  itemsOf(row) {
    const { sizes, ranges, opensItem, values } = this.op.examples.checks;
    const tests = this.op.ranges.map((range) => rangeTest(this.op, range));
    const items = [];
    for (let check = this.starts[row]; check < this.starts[row] + sizes[row]; check++) {
      if (opensItem[check]) items.push({ passes: true });
      items.at(-1).passes &&= tests[ranges[check]](values[check]);
      if (ranges[check] === this.number) items.at(-1).value = values[check];
    }
    return items;
  }
}
