// Repeats a run's verdicts with other bounds. `analysis/sheet.py` explains visits, and
// `analysis/rules.py` the checks.

const [KEPT, DROPPED, FAILED] = [0, 1, 2];
const [NOBODY, SEVERAL] = [-1, -2];

/** The data, with each packed array in it unpacked. */
async function unpacked(data) {
  if (data === null || typeof data !== "object") return data;
  if (typeof data.deflated === "string") {
    const text = atob(data.deflated);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const Kind = { u1: Uint8Array, i4: Int32Array, f8: Float64Array }[data.array];
    const array = new Kind(await new Response(stream).arrayBuffer());
    if (data.isDifferences) for (let at = 1; at < array.length; at++) array[at] += array[at - 1];
    return array;
  }
  for (const key of Object.keys(data)) {
    if (typeof data[key] === "object") data[key] = await unpacked(data[key]);
  }
  return data;
}

/** The bound that a parameter sets. Some ops take 0 for none. */
const boundOf = ({ now, isOffAtZero }) => (isOffAtZero && now === 0 ? null : now);

/** A range's two ends as numbers, from the op's parameters as they are now. */
function endsOf(op, range) {
  const [low, high] = range.ends.map((end) => (typeof end === "string" ? boundOf(op.params[end]) : end));
  return [low ?? -Infinity, high ?? Infinity];
}

/** `Filter.in_range`, as a function of the value. */
function rangeTest(op, range) {
  const [low, high] = endsOf(op, range);
  const [lowClosed, highClosed] = op.closed;
  if (op.reversed) {
    return (v) => (lowClosed ? v <= low : v < low) || (highClosed ? v >= high : v > high);
  }
  return (v) => (lowClosed ? v >= low : v > low) && (highClosed ? v <= high : v < high);
}

class Tally {
  constructor({ ops, visits }) {
    this.ops = ops;
    this.visits = visits;
    const sizes = new Int32Array(ops.length + 1);
    for (const op of visits.ops) sizes[op]++;
    this.visitsOf = [...sizes].map((size) => new Int32Array(size));
    sizes.fill(0);
    visits.ops.forEach((op, visit) => (this.visitsOf[op][sizes[op]++] = visit));
    this.alive = new Uint8Array(visits.ops.length);
    this.blame = new Int32Array(visits.ops.length);
    this.isLostHere = new Uint8Array(visits.ops.length);
    this.children = new Int32Array(visits.ops.length);
    visits.back.forEach((back, visit) => back && this.children[visit - back]++);
    this.splits = this.children.some((count) => count > 1);
  }

  /** Give a filter's visits the verdicts of its present bounds. */
  judge(op) {
    const { needed, sizes, ranges, opensItem, values } = op.checks;
    const { verdicts } = this.visits;
    const visits = this.visitsOf[this.ops.indexOf(op)];
    const tests = op.ranges.map((range) => rangeTest(op, range));
    for (let at = 0, check = 0; at < visits.length; at++) {
      let [passed, passing] = [0, false];
      for (const stop = check + sizes[at]; check < stop; check++) {
        if (opensItem[check]) {
          passed += passing;
          passing = true;
        }
        passing &&= tests[ranges[check]](values[check]);
      }
      if (verdicts[visits[at]] === FAILED) continue;
      verdicts[visits[at]] = passed + passing >= needed[at] ? KEPT : DROPPED;
    }
  }

  /** Keep the preferred one of the rows that are linked, among those that get as far as the op. */
  deduplicate(place) {
    const { back, verdicts } = this.visits;
    const { sizes, members, ranks } = this.ops[place].groups;
    const visits = this.visitsOf[place];
    const leaders = visits.map((_, at) => at);
    const leaderOf = (at) => {
      while (leaders[at] !== at) at = leaders[at] = leaders[leaders[at]];
      return at;
    };
    let member = 0;
    for (const size of sizes) {
      let first = -1;
      for (const stop = member + size; member < stop; member++) {
        const visit = visits[members[member]];
        if (back[visit] && !this.alive[visit - back[visit]]) continue;
        const leader = leaderOf(members[member]);
        if (first < 0) first = leader;
        if (ranks[leader] < ranks[first]) first = leaders[first] = leader;
        else leaders[leader] = first;
      }
    }
    visits.forEach((visit, at) => {
      if (verdicts[visit] !== FAILED) verdicts[visit] = leaders[at] === at ? KEPT : DROPPED;
    });
  }

  /** What `analysis/counts.py` counts, by the names that it uses. */
  count() {
    const { ops: places, back, roundBack, verdicts, opensSource } = this.visits;
    const { alive, blame, isLostHere, children } = this;
    const end = this.ops.length;
    const [rowsIn, dropped, failed, added, rejected, only] = Array.from({ length: 6 }, () => new Int32Array(end + 1));
    const isDeduplicator = Uint8Array.from(this.ops, (op) => op.kind === "deduplicator");
    const waiting = Uint8Array.from(this.ops, (op) => "groups" in op);
    const isBlamed = new Uint8Array(places.length);
    let [ends, sourcesKept, isSourceKept] = [0, 0, 0];
    for (let visit = 0; visit < places.length; visit++) {
      const place = places[visit];
      if (place < end && waiting[place]) {
        waiting[place] = 0;
        this.deduplicate(place);
      }
      const verdict = verdicts[visit];
      const reached = back[visit] ? alive[visit - back[visit]] : 1;
      const wasLostHere = roundBack[visit] && isLostHere[visit - roundBack[visit]];
      let blamed = back[visit] ? blame[visit - back[visit]] : NOBODY;
      rowsIn[place] += reached;
      if (verdict === DROPPED) {
        dropped[place] += reached;
        if (!wasLostHere) rejected[place]++;
        if (isDeduplicator[place]) blamed = reached ? SEVERAL : blamed;
        else if (blamed === NOBODY) blamed = visit;
        else if (blamed < 0 || places[blamed] !== place) blamed = SEVERAL;
      } else if (verdict === FAILED) {
        failed[place] += reached;
        blamed = SEVERAL;
      } else if (place < end) {
        if (children[visit] > 1) added[place] += reached * (children[visit] - 1);
      } else {
        if (blamed >= 0) {
          only[places[blamed]] += 1 - isBlamed[blamed];
          isBlamed[blamed] = 1;
        }
        if (opensSource[ends++]) isSourceKept = 0;
        sourcesKept += reached & ~isSourceKept;
        isSourceKept |= reached;
      }
      alive[visit] = verdict === KEPT ? reached : 0;
      isLostHere[visit] = wasLostHere || verdict !== KEPT;
      blame[visit] = blamed;
    }
    return {
      rows_out: rowsIn[end],
      sources_kept: sourcesKept,
      ops: this.ops.map((_, at) => ({
        rows_in: rowsIn[at], dropped: dropped[at], failed: failed[at], added: added[at], rejected: rejected[at], only: only[at],
      })),
    };
  }
}
