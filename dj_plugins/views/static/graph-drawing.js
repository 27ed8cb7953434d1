// A layout as SVG. Looks are set by attributes, so that a saved file needs no style sheet.

const KIND_COLOURS = new Map(Object.entries({
  filter: "#2563eb", mapper: "#16a34a", deduplicator: "#9333ea", selector: "#db2777",
  grouper: "#92400e", source: "#475569", sink: "#475569", condition: "#d97706", if: "#d97706",
  while: "#7c3aed", fused: "#0d9488", branch: "#64748b", join: "#64748b",
  op: "#2563eb", parameter: "#16a34a", constant: "#78716c", yield: "#db2777",
  overhead: "#78716c",
}));
const EDGE_COLOURS = {
  flow: "#64748b", field: "#16a34a", shared: "#0d9488", condition: "#d97706", back: "#7c3aed",
};
const TEXT_COLOURS = {
  label: "#1e293b", caption: "#526176", cost: "#4338ca", note: "#1e293b", value: "#526176",
  shared: "#0f766e", part: "#4338ca", remark: "#9a4a08", warning: "#c81e1e",
};

function colourOf(kind) {
  const colours = [...new Set(KIND_COLOURS.values())];
  const hash = [...kind].reduce((sum, letter) => sum + letter.codePointAt(0), 0);
  return KIND_COLOURS.get(kind) ?? colours[hash % colours.length];
}

/** The colour, thinned with white. */
function tint(colour, strength) {
  const channel = (at) => Math.round(255 - (255 - parseInt(colour.substr(at, 2), 16)) * strength);
  return `rgb(${channel(1)},${channel(3)},${channel(5)})`;
}

function textLines(lines, x, top, anchor, colour) {
  return lines.map(({ text, style, role }) => {
    const { size, weight, height } = STYLES[style];
    top += height;
    return svg("text", {
      class: role, x, y: top - height / 2 + size * 0.35, "text-anchor": anchor,
      "font-size": size, "font-weight": weight, fill: colour ?? TEXT_COLOURS[role],
    }, text);
  });
}

function toggleButton(x, y, open, colour) {
  return svg("g", { class: "toggle", transform: `translate(${x},${y})` },
    svg("title", {}, open ? "Collapse" : "Expand"),
    svg("rect", { x: -7, y: -7, width: 14, height: 14, rx: 4, fill: "#fff", stroke: colour }),
    svg("path", { d: open ? "M-4 0H4" : "M-4 0H4M0-4V4", stroke: colour, "stroke-width": 1.5 }));
}

function outlineOf({ node, x, y, width, height }, attributes) {
  if (node.kind === "condition") {
    const [right, bottom, middle] = [x + width, y + height, y + height / 2];
    const d = `M${x} ${middle}L${x + 12} ${y}H${right - 12}L${right} ${middle}`;
    return svg("path", { d: `${d}L${right - 12} ${bottom}H${x + 12}Z`, ...attributes });
  }
  const rx = ["source", "sink", "join"].includes(node.kind) ? Math.min(height / 2, 16) : 7;
  return svg("rect", { x, y, width, height, rx, ...attributes });
}

function drawBox(box) {
  const { node, open, lines, x, y, width, height } = box;
  const colour = colourOf(node.kind);
  const isGroup = node.children.length > 0;
  const parts = [outlineOf(box, {
    class: "box",
    fill: tint(colour, open ? (node.kind === "branch" ? 0.01 : 0.05) : 0.12),
    stroke: open ? tint(colour, 0.6) : colour,
    "stroke-width": isGroup && !open ? 2 : 1,
    "stroke-dasharray": open && node.kind === "branch" ? "4 3" : undefined,
  })];
  if (open) parts.push(...textLines(lines, x + TOGGLE + 4, y + 6, "start", colour));
  else parts.push(...textLines(lines, x + width / 2, y + (node.kind === "join" ? 4 : 7), "middle"));
  if (isGroup) parts.push(toggleButton(x + 15, y + 15, open, colour));
  if (node.cost && !open) {
    const inset = node.kind === "condition" ? 14 : 8;
    const bar = { x: x + inset, y: y + height - 7, height: 3, rx: 1.5, fill: TEXT_COLOURS.cost };
    parts.push(svg("rect", { ...bar, width: (width - 2 * inset) * node.share }));
  }
  const state = open ? "open" : isGroup ? "closed" : "leaf";
  return svg("g", { class: `node ${state}`, "data-id": node.id, "data-kind": node.kind }, parts);
}

function roundedPath(points) {
  const towards = (from, to) => {
    const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
    const step = Math.min(7, length / 2) / length;
    return `${from.x + (to.x - from.x) * step} ${from.y + (to.y - from.y) * step}`;
  };
  return points.map((point, at) => {
    const here = `${point.x} ${point.y}`;
    if (at === 0) return `M${here}`;
    if (at === points.length - 1) return `L${here}`;
    return `L${towards(point, points[at - 1])}Q${here} ${towards(point, points[at + 1])}`;
  }).join("");
}

function drawEdge(edge, at) {
  const kind = ["back", "condition", "flow", "shared", "field"].find((k) => edge.kinds.has(k));
  return svg("path", {
    class: `edge ${kind}`, "data-edge": at, "data-from": edge.source.id, "data-to": edge.target.id,
    d: roundedPath(edge.points), fill: "none", stroke: EDGE_COLOURS[kind], "stroke-width": 1.3,
    "stroke-dasharray": kind === "flow" ? undefined : "5 3", "marker-end": `url(#arrow-${kind})`,
  });
}

function drawEdgeLabel({ labelBox, lines, values }, at) {
  if (!labelBox) return null;
  const { x, y, width, height } = labelBox;
  return svg("g", { class: "edge-label", "data-edge": at },
    svg("title", {}, [...values.keys()].join("\n")),
    svg("rect", { class: "box", x, y, width, height, rx: 5, fill: "#fff", stroke: "#e2e8f0" }),
    textLines(lines, x + width / 2, y + 1, "middle"));
}

function drawLayout({ boxes, edges }) {
  const arrows = Object.entries(EDGE_COLOURS).map(([kind, fill]) => svg("marker", {
    id: `arrow-${kind}`, viewBox: "0 0 8 8", refX: 7.5, refY: 4, markerWidth: 8, markerHeight: 8,
    markerUnits: "userSpaceOnUse", orient: "auto",
  }, svg("path", { d: "M0 .5L8 4L0 7.5Z", fill })));
  return svg("g", { "font-family": FAMILY, "text-rendering": "geometricPrecision" },
    svg("defs", {}, arrows),
    boxes.filter((box) => box.open).map(drawBox),
    edges.map(drawEdge),
    boxes.filter((box) => !box.open).map(drawBox),
    edges.map(drawEdgeLabel));
}

function svgFile(layout) {
  const { width, height } = layout;
  const root = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` },
    svg("rect", { width, height, fill: "#fff" }), drawLayout(layout));
  // XML cannot hold most control characters, not even escaped.
  return new XMLSerializer().serializeToString(root).replace(/[\x00-\x08\x0b\x0c\x0e-\x1f]/g, " ");
}
