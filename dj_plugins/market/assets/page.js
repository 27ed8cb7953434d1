"use strict";

const form = document.querySelector("form");
const [words, kind, interVar, all, more, count] = [
  "words", "kind", "inter-var", "all", "more", "count",
].map((id) => document.getElementById(id));

// The functions down to mentions() follow matching.py, which `dj pack search` uses.
function folded(text) {
  return (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).map((word) => ` ${word}`).join("");
}

function stem(text) {
  return text.replace(/(?<=[^ ]{4})(ion|es|e)$|(?<=[^ ]{3})s$/u, "");
}

function termsOf(query) {
  return query.split(/\s+/).map(folded).filter(Boolean).map(stem);
}

function firstHeadingWith(headings, term) {
  const inner = term.trimStart();
  if (inner.length >= 4 && headings[0].includes(inner)) return 0;
  return headings.findIndex((heading) => heading.includes(term));
}

function rankOf({ headings }, terms) {
  const places = terms.map((term) => firstHeadingWith(headings, term));
  if (places.includes(-1)) return Infinity;
  const isWholeName = stem(headings[0]) === terms.join("");
  return places.reduce((sum, place) => sum + place, isWholeName ? 0 : 1);
}

function mentions({ text }, terms) {
  return terms.every((term) => text.includes(term.trimStart()));
}

const packs = [...document.querySelectorAll(".pack")].map((element) => ({
  element,
  about: folded(element.dataset.about),
  members: [...element.querySelectorAll(".member")].map((element) => {
    const headings = element.dataset.headings.split("|");
    return {
      element,
      headings,
      text: [...headings, element.dataset.details].join(","),
      kind: element.dataset.kind,
      interVars: element.dataset.interVars.split(" "),
      parameters: [...element.querySelectorAll(".parameter")].map((code) => code.textContent),
    };
  }),
}));

const counted = (number, one, many) => `${number} ${number === 1 ? one : many}`;

function narrow() {
  const terms = termsOf(words.value);
  const members = packs.flatMap((pack) => pack.members);
  const mentioning = members.filter(
    (member) =>
      ["", member.kind].includes(kind.value) &&
      ["", ...member.interVars].includes(interVar.value) &&
      mentions(member, terms),
  );
  for (const member of members) member.rank = rankOf(member, terms);
  const matching = mentioning.filter((member) => member.rank < Infinity);
  const shown = new Set(all.checked || !matching.length ? mentioning : matching);
  for (const member of members) {
    member.element.hidden = !shown.has(member);
    nameMatchingParameters(member, terms);
  }
  for (const pack of packs) {
    const own = pack.members.filter((member) => shown.has(member));
    const matchesItself =
      !kind.value && !interVar.value && terms.every((term) => pack.about.includes(term));
    pack.element.hidden = !matchesItself && !own.length;
    pack.rank = terms.length ? Math.min(...own.map((member) => member.rank)) : 0;
    sortByRank(pack.members);
  }
  sortByRank(packs);

  const others = matching.length && mentioning.length - matching.length;
  more.hidden = !others;
  more.lastElementChild.textContent = `Also show ${counted(others, "that mentions", "that mention")} it`;
  const packCount = packs.filter((pack) => !pack.element.hidden).length;
  count.value = packCount
    ? `${counted(shown.size, "result", "results")} in ${counted(packCount, "pack", "packs")}`
    : "Nothing matches";
}

function sortByRank(items) {
  const sorted = [...items].sort((a, b) => (a.rank === b.rank ? 0 : a.rank - b.rank));
  items[0]?.element.parentElement.append(...sorted.map((item) => item.element));
}

function nameMatchingParameters({ element, headings, parameters }, terms) {
  const unexplained = terms.filter((term) => !(headings[0] + headings[1]).includes(term));
  const names = parameters.filter((name) => unexplained.some((term) => folded(name).includes(term)));
  const line = element.querySelector(".found");
  line.hidden = !names.length;
  line.textContent = `${names.length === 1 ? "Parameter" : "Parameters"}: ${names.join(", ")}`;
}

// The search is kept in the address, so that Back, a reload and a shared link all restore it.
function saveSearch(hash) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  const url = new URL(location.href);
  url.search = new URLSearchParams(given);
  url.hash = hash;
  history.replaceState(null, "", url);
}

function restoreSearch() {
  const saved = new URLSearchParams(location.search);
  words.value = saved.get(words.name) ?? "";
  all.checked = saved.has(all.name);
  for (const select of [kind, interVar]) {
    const options = [...select.options].map((option) => option.value);
    select.selectedIndex = Math.max(0, options.indexOf(saved.get(select.name)));
  }
  narrow();
  revealTarget();
}

function revealTarget() {
  // This decodes the fragment as a query's value is decoded, which a stray % cannot break.
  const id = new URLSearchParams(`id=${location.hash.slice(1)}`).get("id");
  const target = document.getElementById(id);
  if (!target?.matches(".pack, .member")) return;
  if (target.closest("[hidden]")) {
    form.reset();
    saveSearch(location.hash);
    narrow();
  }
  target.open = true;
  target.scrollIntoView();
}

function shellWord(text) {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

for (const command of document.querySelectorAll(".install")) {
  const place = command.querySelector("[data-url]");
  place.textContent = shellWord(new URL(place.dataset.url, location.href).href);
  command.hidden = false;
}
form.hidden = false;
form.addEventListener("input", () => {
  saveSearch("");
  narrow();
});
form.addEventListener("submit", (event) => event.preventDefault());
// Following a link to a fragment fires this too.
addEventListener("popstate", restoreSearch);
restoreSearch();
