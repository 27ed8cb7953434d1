"""What the graph viewer has drawn, as the browser measured it."""

from contextlib import contextmanager
from itertools import combinations

from dj_plugins.views import save_page
from tests.support.browser import opened, settle

_MEASURE = """elements => elements.map(element => {
  const frame = (shape) => {
    const { x, y, width, height } = shape.getBBox();
    return [x, y, x + width, y + height];
  };
  const texts = [...element.querySelectorAll("text")];
  return {
    id: element.dataset.id ?? `edge ${element.dataset.edge}`,
    open: element.classList.contains("open"),
    box: frame(element.querySelector(".box")),
    texts: texts.map(frame),
    words: texts.map(text => text.textContent).join(" "),
  };
})"""


@contextmanager
def drawn(browser, subject, folder, **options):
    save_page(subject, folder / "page.html")
    with opened(browser, folder / "page.html", **options) as page:
        yield settle(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()
    return settle(page)


def nodes(page):
    return {node["id"]: node for node in page.eval_on_selector_all(".node", _MEASURE)}


def edges(page):
    """Each edge's label, by its source and its target."""
    labels = {one["id"]: one["words"] for one in page.eval_on_selector_all(".edge-label", _MEASURE)}
    ends = page.eval_on_selector_all(".edge", "all => all.map(edge => ({...edge.dataset}))")
    return {(end["from"], end["to"]): labels.get(f"edge {end['edge']}", "") for end in ends}


def _within(inner, outer):
    return all(
        outer[at] - 0.5 <= inner[at] and inner[at + 2] <= outer[at + 2] + 0.5 for at in (0, 1)
    )


def _overlap(one, other):
    return all(one[at] < other[at + 2] - 0.5 and other[at] < one[at + 2] - 0.5 for at in (0, 1))


def assert_tidy(page):
    """No label is cut or covered, and boxes overlap only where a group holds its members."""
    assert page.locator("#problem").is_hidden()
    shapes = page.eval_on_selector_all(".node, .edge-label", _MEASURE)
    for shape in shapes:
        assert all(_within(text, shape["box"]) for text in shape["texts"]), shape
    # Groups are drawn first, the outer ones before the inner.
    for one, other in combinations(shapes, 2):
        if not one["open"]:
            assert not _overlap(one["box"], other["box"]), (one, other)
            continue
        assert not any(_overlap(title, other["box"]) for title in one["texts"]), (one, other)
        if _overlap(one["box"], other["box"]):
            assert _within(other["box"], one["box"]), (one, other)
