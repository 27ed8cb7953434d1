// The count at the end of a recipe in which a whole-dataset op follows the last section.

/** A headline, and any remark on it. `analysis/ending.py` makes `ending`. */
function endingElements({ kept, keptOf, error }, sections) {
  const last = sections.at(-1);
  if (error) return [html("p", { class: "remark" }, `With the recipe's own bounds, a run would stop: ${error}`)];
  if (kept === undefined) return [];
  const stale = sections.slice(0, keptOf ? -1 : undefined).some((section) => section.moved);
  const count = keptOf ? keptOf[last.rowsOut] : kept;
  const labels = [
    sections.some((section) => section.stopsAt) && "a run would stop",
    stale && "out of date",
    last.isSample && "sample",
    keptOf && last.estimated && "estimate",
    last.unrepeatable.length && "a run may differ",
  ];
  return [
    html("p", { class: stale ? "headline stale" : "headline" },
      html("b", {}, `${keptOf && last.estimated ? "≈" : ""}${whole(count)}`), " kept at the end of the recipe ",
      html("span", { class: "caveat" }, labels.filter(Boolean).join(", "))),
    stale && html("p", { class: "remark" }, "That count is for the old bounds. Analyse the changed recipe to renew it."),
  ].filter(Boolean);
}
