// The analysis page: its sections, and the changed recipe.

const sections = [];

/** The recipe's lines, each with whether a moved bound is on it. */
function recipeLines() {
  const ops = new Map(sections.flatMap((section) => section.ops).map((op) => [op.index, op]));
  return DATA.recipe.map(({ text, index, params }) => {
    if (!params) return { text };
    const moved = Object.entries(ops.get(index)?.params ?? {}).filter(([, p]) => p.now !== p.value);
    const all = { ...params, ...Object.fromEntries(moved.map(([name, { now }]) => [name, now])) };
    const pairs = Object.entries(all).map(([name, value]) => `${name}: ${value}`);
    return { text: `${text} {${pairs.join(", ")}}`, moved: moved.length > 0 };
  });
}

function update(section) {
  if (section) {
    section.recount();
    const isStored = storeTuning(sections.flatMap((each) => each.ops));
    byId("tuning").textContent = isStored ? "" : "This browser will not keep the bounds over a reload.";
  }
  const uncounted = DATA.ending?.kept === undefined && sections.at(-1);
  sections.forEach((each, at) => each.explain(sections.slice(0, at).some((earlier) => earlier.moved), each === uncounted));
  if (DATA.ending) byId("ending").replaceChildren(...endingElements(DATA.ending, sections));
  byId("recipe").replaceChildren(
    ...recipeLines().map(({ text, moved }) => html(moved ? "mark" : "span", {}, `${text}\n`)));
  byId("reset").disabled = !sections.some((each) => each.moved);
}

async function copyRecipe() {
  getSelection().selectAllChildren(byId("recipe"));
  // Where the browser forbids this, the text is at least selected.
  await navigator.clipboard?.writeText(byId("recipe").textContent).catch(() => {});
}

async function start() {
  byId("title").textContent = DATA.title;
  byId("sample").textContent = DATA.sample ? `A sample of at most ${whole(DATA.sample)} rows` : "";
  const tuning = storedTuning();
  byId("tuning").textContent = Object.keys(tuning).length ? "The bounds are as you left them." : "";
  for (const data of (await unpacked(DATA)).sections) {
    const section = new Section(data, tuning, update);
    section.recount();
    sections.push(section);
    byId("headlines").append(section.headline);
    byId("sections").append(section.element);
  }
  byId("headlines").append(html("div", { id: "ending" }));
  update();
  byId("reset").addEventListener("click", () => sections.forEach((section) => section.reset()));
  byId("copy").addEventListener("click", copyRecipe);
  byId("save").addEventListener("click", () => download("recipe.yaml", "text/yaml", byId("recipe").textContent));
  byId("sections").setAttribute("aria-busy", "false");
}

start().catch((error) => {
  byId("sections").textContent = `This page could not be drawn (${error}). The figures are in stats.parquet.`;
  throw error;
});
