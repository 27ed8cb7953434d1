"""Reads and operates the analysis page in a browser."""

import re
from contextlib import contextmanager

from dj_core import run
from dj_plugins.views import analyze
from tests.support.browser import opened, settle
from tests.support.tuning import run_counts

READ_TABLE = """() => [...document.querySelectorAll("tr[data-op]")].map((row) => [
  Number(row.dataset.op),
  Object.fromEntries([...row.querySelectorAll("[data-count]")].map(
    (cell) => [cell.dataset.count, Number(cell.textContent.replace(/[,≈]/g, ""))])),
])"""


@contextmanager
def page_of(browser, recipe, **options):
    with opened(browser, analyze(recipe, **options).page) as page:
        yield settle(page)


def shown(page, *names):
    return {op: tuple(cells.get(n, 0) for n in names) for op, cells in page.evaluate(READ_TABLE)}


def kept(page):
    return page.locator("#headlines [data-count]").first.text_content().replace(",", "")


def its_recipe(page, folder):
    (path := folder / "changed.yaml").write_text(page.text_content("#recipe"), "utf-8")
    return path


def assert_equals_a_run(page, folder):
    report, counts = run(its_recipe(page, folder)), shown(page, "rows_in", "dropped", "failed")
    expected = run_counts(report, counts) | {
        block.index: (0, 0, block.failed) for block in report.blocks if block.index in counts
    }
    assert counts == expected
    assert kept(page) == str(report.rows_out)
    added, dropped = (sum(getattr(op, name) for op in report.ops) for name in ("added", "dropped"))
    terms = [report.rows_in, *[added] * (added > 0), dropped, report.rows_failed, report.rows_out]
    assert re.findall(r"\d+", page.text_content(".sum").replace(",", "")) == list(map(str, terms))


def drag(page, op, param, to):
    """To a share of the chart's width."""
    handle = page.locator(f"#op{op} .handle[data-param={param}]")
    handle.evaluate("(handle) => handle.scrollIntoView({block: 'center'})")
    start, chart = handle.locator(".grip").bounding_box(), handle.locator("..").bounding_box()
    y = start["y"] + start["height"] / 2
    page.mouse.move(start["x"] + start["width"] / 2, y)
    page.mouse.down()
    page.mouse.move(chart["x"] + chart["width"] * to, y, steps=2)
    page.mouse.up()


def box(page, op, param):
    return page.locator(f"#op{op} input[name={param}]")
