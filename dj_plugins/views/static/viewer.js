// The viewer's state and controls.

const OPEN_AT_START_UP_TO = 400;
const canvas = byId("canvas");
const camera = new Camera(canvas, byId("scene"));
const state = { graph: null, layout: null, selected: null, matches: [], drawing: 0 };

const isOpen = (node) => !state.graph.closed.has(node);
const groups = () => [...state.graph.all.values()].filter((node) => node.children.length);
const boxOf = (node) => state.layout?.boxes.find((box) => box.node === node);

/** Lay out and draw, then let `aim` point the camera. Only the latest call takes effect. */
async function redraw(aim) {
  const drawing = ++state.drawing;
  canvas.setAttribute("aria-busy", "true");
  try {
    const layout = await layOut(state.graph, isOpen);
    if (drawing !== state.drawing) return;
    state.layout = layout;
    byId("scene").replaceChildren(drawLayout(layout));
    byId("problem").hidden = true;
    aim();
    highlight();
  } catch (error) {
    byId("problem").textContent = `This graph could not be laid out: ${error.message}`;
    byId("problem").hidden = false;
    throw error;
  } finally {
    if (drawing === state.drawing) canvas.setAttribute("aria-busy", "false");
  }
}

const showStart = () => camera.fit(state.layout, Camera.READABLE);

/** Open the groups above a level. A branch opens with its parent, so it is left open. */
function openTo(level) {
  const closed = groups().filter((node) => node.level >= level && node.kind !== "branch");
  state.graph.closed = new Set(closed);
}

function openOneLevel() {
  const visible = [...state.graph.closed].filter((node) => visibleFor(node, isOpen) === node);
  visible.forEach((node) => state.graph.closed.delete(node));
}

function toggle(node) {
  const before = boxOf(node);
  if (!state.graph.closed.delete(node)) state.graph.closed.add(node);
  redraw(() => {
    const after = boxOf(node);
    const dx = before.x + before.width / 2 - after.x - after.width / 2;
    camera.pan(dx * camera.scale, (before.y - after.y) * camera.scale);
    if (after.open) return;
    // The group's top, where its box now is, may be far above the part that was in sight.
    const whole = { ...state.layout, x: 0, y: 0 };
    const scale = camera.scaleToFit(whole);
    if (camera.scale < Math.min(scale, Camera.READABLE)) camera.fit(whole);
    else camera.keepInSight(camera.scale <= scale ? whole : after);
  });
}

function reveal(node) {
  select(node);
  const aim = () => camera.centre(boxOf(node));
  if (boxOf(node)) return aim();
  for (let group = node.parent; group; group = group.parent) state.graph.closed.delete(group);
  redraw(aim);
}

function swatch(kind) {
  return html("span", { class: "swatch", style: `background:${colourOf(kind)}` });
}

function tables(details) {
  const filledIn = Object.entries(details).filter(([, rows]) => Object.keys(rows).length);
  return filledIn.flatMap(([heading, rows]) => [
    html("h3", {}, heading),
    html("dl", {}, Object.entries(rows).flatMap(([name, value]) => [
      html("dt", {}, name), html("dd", {}, String(value)),
    ])),
  ]);
}

function overview() {
  const kinds = new Set([...state.graph.all.values()].map((node) => node.kind));
  ["branch", "join"].forEach((kind) => kinds.delete(kind));
  return [
    html("h2", {}, state.graph.name),
    ...tables(state.graph.details),
    html("h3", {}, "Kinds"),
    html("div", { class: "legend" }, [...kinds].map((k) => html("span", {}, swatch(k), k))),
    ...tables({
      Controls: {
        click: "details of a node or an edge",
        "double-click": "open or close a group",
        "drag, scroll": "pan",
        "Ctrl+scroll": "zoom",
      },
    }),
  ];
}

function nodeDetails(node) {
  return [
    html("h2", {}, node.label),
    html("p", { class: "faint" }, swatch(node.kind), ` ${node.kind}`),
    ...("Parameters" in node.details ? [] : [html("p", {}, node.caption)]),
    ...tables(node.details),
  ];
}

function edgeDetails({ source, target, values, notes }) {
  const meaning = (kind) => ({ shared: "inter-var", field: "field" })[kind] ?? "value";
  return [
    html("h2", {}, `${source.label} → ${target.label}`),
    ...[...notes].map((note) => html("p", {}, note)),
    ...tables({ Carries: Object.fromEntries([...values].map(([name, k]) => [name, meaning(k)])) }),
  ];
}

/** Select a node, a drawn edge or nothing. */
function select(subject) {
  state.selected = subject;
  const describe = !subject ? overview : subject.values ? edgeDetails : nodeDetails;
  byId("details").replaceChildren(...describe(subject));
  byId("details").classList.toggle("overview", !subject);
  highlight();
}

function highlight() {
  const { graph, layout, selected, matches } = state;
  const found = new Set(matches.map((node) => visibleFor(node, isOpen).id));
  for (const element of canvas.querySelectorAll(".node")) {
    element.classList.toggle("selected", element.dataset.id === selected?.id);
    element.classList.toggle("match", found.has(element.dataset.id));
  }
  for (const element of canvas.querySelectorAll(".edge")) {
    const edge = layout.edges[element.dataset.edge];
    element.classList.toggle("selected", [edge, edge.source, edge.target].includes(selected));
  }
  for (const item of byId("outline").children) {
    item.setAttribute("aria-current", graph.all.get(item.dataset.id) === selected);
  }
}

/** The text to search. The passes' notes name other ops, so they would find an op's neighbours. */
function wordsOf({ label, caption, details: { Passes, Run, Time, Op = {}, ...tables } }) {
  const rows = Object.values(tables).flatMap(Object.entries).map((row) => row.join("="));
  return [label, caption, ...Object.values(Op), ...rows].join("\n").toLowerCase();
}

function search() {
  const query = byId("search").value.trim().toLowerCase();
  const nodes = [...state.graph.all.values()].filter((node) => node.kind !== "join");
  const listed = query ? nodes.filter((node) => wordsOf(node).includes(query)) : nodes;
  state.matches = query ? listed : [];
  byId("matches").textContent = query ? `${listed.length} found` : "";
  byId("outline").replaceChildren(...listed.map((node) => html("button", {
    "data-id": node.id,
    style: `padding-left:${12 + (query ? 0 : Math.min(node.depth, 8) * 10)}px`,
    click: () => reveal(node),
  }, swatch(node.kind), node.label)));
  highlight();
}

function showGraph(graph) {
  state.graph = graph;
  if (!graph.all) {
    indexGraph(graph);
    openTo(graph.all.size <= OPEN_AT_START_UP_TO ? Infinity : 0);
  }
  DATA.graphs.forEach((g, at) => byId("tabs").children[at].setAttribute("aria-pressed", g === graph));
  // An op keeps its id from pass to pass, so the selection follows it.
  const followed = graph.all.get(state.selected?.id);
  search();
  select(followed);
  redraw(() => (followed ? camera.centre(boxOf(visibleFor(followed, isOpen))) : showStart()));
}

function subjectOf({ target }) {
  const { id, edge } = target.closest("[data-id], [data-edge]")?.dataset ?? {};
  return state.graph.all.get(id) ?? state.layout?.edges[edge];
}

canvas.addEventListener("click", (event) => {
  if (camera.dragged) return;
  if (event.target.closest(".toggle")) toggle(subjectOf(event));
  else select(subjectOf(event));
});
canvas.addEventListener("dblclick", (event) => {
  const node = subjectOf(event);
  if (node?.children?.length && !event.target.closest(".toggle")) toggle(node);
});
byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", ({ key }) => {
  const { matches, selected } = state;
  if (key === "Enter" && matches.length) {
    reveal(matches[(matches.indexOf(selected) + 1) % matches.length]);
  }
});

const regroup = (change) => () => {
  change();
  redraw(showStart);
};
for (const [id, action] of Object.entries({
  collapse: regroup(() => openTo(0)),
  "expand-level": regroup(openOneLevel),
  expand: regroup(() => openTo(Infinity)),
  "zoom-in": () => camera.zoom(1.25),
  "zoom-out": () => camera.zoom(0.8),
  fit: () => camera.fit(state.layout),
  save: () => download("graph.svg", "image/svg+xml", svgFile(state.layout)),
})) {
  byId(id).addEventListener("click", action);
}

byId("title").textContent = DATA.title;
byId("tabs").hidden = DATA.graphs.length < 2;
byId("tabs").append(...DATA.graphs.map((g) => html("button", { click: () => showGraph(g) }, g.name)));
showGraph(DATA.graphs.at(-1));

// A notebook may build the page before it has a size.
const firstSize = new ResizeObserver(() => {
  if (!canvas.clientHeight) return;
  firstSize.disconnect();
  if (state.layout) showStart();
});
firstSize.observe(canvas.parentElement);
