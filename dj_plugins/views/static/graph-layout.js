// Decides what is visible, measures it, and has ELK place it.

const FAMILY = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif";
const STYLES = {
  label: { size: 13, weight: 600, height: 18 },
  small: { size: 11, weight: 400, height: 15 },
  strong: { size: 11, weight: 600, height: 15 },
};
const WIDEST_TEXT = 340;
const HEADER = 30;
const TOGGLE = 24;
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, style) {
  ruler.font = `${STYLES[style].weight} ${STYLES[style].size}px ${FAMILY}`;
  return ruler.measureText(text).width;
}

/** The text as lines that fit, broken after a space or a separator where there is one. */
function wrapped(text, style, role) {
  const lines = [];
  let line = "";
  for (const word of text.replace(/[\s\x00-\x1f]+/g, " ").split(/(?<=[ _/,])/)) {
    for (const part of textWidth(word, style) > WIDEST_TEXT ? word : [word]) {
      if (line && textWidth(line + part, style) > WIDEST_TEXT) {
        lines.push(line);
        line = "";
      }
      line += part;
    }
  }
  return [...lines, line]
    .map((text) => text.trim())
    .filter(Boolean)
    .map((text) => ({ text, style, role, width: textWidth(text, style) }));
}

function sizeOf(lines) {
  return {
    width: Math.ceil(Math.max(0, ...lines.map((line) => line.width))),
    height: lines.reduce((sum, line) => sum + STYLES[line.style].height, 0),
  };
}

/** Gives each node its `parent`, `depth` and `level`, and the graph a map of `all` its nodes. */
function indexGraph(graph) {
  graph.all = new Map();
  const visit = (node, parent) => {
    const level = parent ? parent.level + (node.kind === "branch" ? 0 : 1) : 0;
    Object.assign(node, { parent, level, depth: parent ? parent.depth + 1 : 0 });
    graph.all.set(node.id, node);
    node.children.forEach((child) => visit(child, node));
  };
  graph.nodes.forEach((node) => visit(node, null));
}

/** The node itself, or the outermost collapsed group that hides it. */
function visibleFor(node, isOpen) {
  let shown = node;
  for (let group = node.parent; group; group = group.parent) if (!isOpen(group)) shown = group;
  return shown;
}

/** One edge for each pair of visible nodes, with every value that passes between them. */
function mergedEdges(graph, isOpen) {
  const merged = new Map();
  for (const edge of graph.edges) {
    const ends = [edge.source, edge.target].map((id) => graph.all.get(id));
    const [source, target] = ends.map((node) => visibleFor(node, isOpen));
    const back = edge.kind === "back";
    // A collapsed loop keeps its own back edge, but not those of the loops inside it.
    const ownLoop = back && ends[1].level <= source.level + 1 && source.kind !== "fused";
    if (source === target && source !== ends[0] && !ownLoop) continue;
    const key = JSON.stringify([source.id, target.id, back]);
    if (!merged.has(key)) {
      merged.set(key, { source, target, values: new Map(), notes: new Set(), kinds: new Set() });
    }
    const entry = merged.get(key);
    entry.kinds.add(edge.kind);
    if (edge.label) entry.values.set(edge.label, edge.kind);
    if (edge.note) entry.notes.add(edge.note);
  }
  return [...merged.values()];
}

function edgeLines({ values, notes }) {
  const names = [...values.keys()];
  const roleOf = (name) => (values.get(name) === "shared" ? "shared" : "value");
  const lines = [...notes].flatMap((note) => wrapped(note, "strong", "note"));
  if (names.length === 1) return [...lines, ...wrapped(names[0], "small", roleOf(names[0]))];
  if (names.length > 1) {
    const listed = `${names.length} values: ${names.join(", ")}`;
    const role = names.some((name) => roleOf(name) === "shared") ? "shared" : "value";
    const text = textWidth(listed, "small") < 270 ? listed : `${names.length} values`;
    lines.push(...wrapped(text, "small", role));
  }
  return lines;
}

const SPACING = {
  "elk.spacing.nodeNode": 28,
  "elk.spacing.edgeNode": 16,
  "elk.spacing.edgeEdge": 12,
  "elk.spacing.edgeLabel": 4,
  "elk.spacing.nodeSelfLoop": 16,
  "elk.layered.spacing.nodeNodeBetweenLayers": 12,
  "elk.layered.spacing.edgeNodeBetweenLayers": 12,
  "elk.layered.nodePlacement.bk.fixedAlignment": "BALANCED",
};

function elkNode(node, isOpen, boxes) {
  const open = node.children.length > 0 && isOpen(node);
  const lines = wrapped(node.label, node.kind === "join" ? "small" : "label", "label");
  const shape = { id: `n${boxes.length}` };
  boxes.push({ node, open, lines, id: shape.id });
  if (open) {
    const { width, height } = sizeOf(lines);
    const top = HEADER + height - STYLES.label.height + 4;
    shape.children = node.children.map((child) => elkNode(child, isOpen, boxes));
    // Edges come in through the top, so the side padding keeps the title clear of most of them.
    const side = Math.max(16, width + TOGGLE - 70);
    const padding = `[top=${top},left=${side},bottom=14,right=16]`;
    shape.layoutOptions = { ...SPACING, "elk.padding": padding };
    return shape;
  }
  lines.push(...wrapped(node.caption, "small", "caption"));
  lines.push(...wrapped(node.note, "strong", "remark"));
  lines.push(...wrapped(node.warning, "strong", "warning"));
  if (node.cost) {
    lines.push(...wrapped(`${node.cost} · ${Math.round(node.share * 100)}%`, "strong", "cost"));
    lines.push(...node.cost_parts.flatMap((part) => wrapped(part, "small", "part")));
  }
  const { width, height } = sizeOf(lines);
  const margin = node.children.length || node.kind === "condition" ? 2 * TOGGLE + 12 : 28;
  shape.width = Math.max(width + margin, node.kind === "join" ? 90 : 150);
  shape.height = height + (node.kind === "join" ? 8 : 14) + (node.cost ? 4 : 0);
  // A loop's exit belongs below its body, not beside it.
  if (node.kind === "join" && node.parent?.children.at(-1) === node) {
    shape.layoutOptions = { "elk.layered.layering.layerConstraint": "LAST" };
  }
  return shape;
}

/** Boxes (parents first) and edges, in the coordinates of the whole drawing. */
async function layOut(graph, isOpen) {
  const boxes = [];
  const children = graph.nodes.map((node) => elkNode(node, isOpen, boxes));
  const elkIds = new Map(boxes.map((box) => [box.node, box.id]));
  const edges = mergedEdges(graph, isOpen);
  const elkEdges = edges.map((edge, at) => {
    edge.lines = edgeLines(edge);
    const { width, height } = sizeOf(edge.lines);
    // Turned round, a back edge leaves ELK no cycle to break in a place of its own choosing.
    const ends = edge.kinds.has("back") ? [edge.target, edge.source] : [edge.source, edge.target];
    const layoutOptions = { "elk.edgeLabels.inline": true };
    return {
      id: `e${at}`,
      sources: [elkIds.get(ends[0])],
      targets: [elkIds.get(ends[1])],
      labels: width ? [{ text: "-", width: width + 10, height: height + 2, layoutOptions }] : [],
      layoutOptions: { "elk.layered.priority.straightness": edge.kinds.has("flow") ? 10 : 0 },
    };
  });
  const layoutOptions = {
    ...SPACING,
    "elk.algorithm": "layered",
    "elk.direction": "DOWN",
    "elk.hierarchyHandling": "INCLUDE_CHILDREN",
    "elk.layered.considerModelOrder.strategy": "NODES_AND_EDGES",
    "elk.json.shapeCoords": "ROOT",
    "elk.json.edgeCoords": "ROOT",
    "elk.padding": "[top=20,left=20,bottom=20,right=20]",
  };
  const placed = await new ELK().layout({ id: "root", children, edges: elkEdges, layoutOptions });
  const shapes = new Map();
  const collect = (shape) => shapes.set(shape.id, shape) && shape.children?.forEach(collect);
  collect(placed);
  for (const box of boxes) {
    const { x, y, width, height } = shapes.get(box.id);
    Object.assign(box, { x, y, width, height });
  }
  placed.edges.forEach(({ sections, labels }, at) => {
    const points = sections.flatMap((s) => [s.startPoint, ...(s.bendPoints ?? []), s.endPoint]);
    if (edges[at].kinds.has("back")) points.reverse();
    Object.assign(edges[at], { points, labelBox: labels?.[0] });
  });
  return { boxes, edges, width: placed.width, height: placed.height };
}
