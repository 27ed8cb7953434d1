// Keeps the moved bounds in the browser's storage, so that a reload finds them again.

const TUNING_KEY = `dj analyze ${DATA.id}`;

/** By op index, the moved bounds and the suggestions that can be undone. */
function storedTuning() {
  try {
    return JSON.parse(localStorage.getItem(TUNING_KEY)) ?? {};
  } catch {
    // A sandboxed frame has no storage. The page works without it.
    return {};
  }
}

/** Returns whether the browser has taken it. */
function storeTuning(ops) {
  const moved = ops.filter(isMoved).map((op) => [op.index, {
    bounds: Object.entries(op.params).map(([name, { now }]) => [name, now]),
    suggestions: op.ranges.map((range) => range.suggestions),
  }]);
  try {
    if (moved.length) localStorage.setItem(TUNING_KEY, JSON.stringify(Object.fromEntries(moved)));
    else localStorage.removeItem(TUNING_KEY);
    return true;
  } catch {
    return false;
  }
}
