"""Tuning on the analysis page, in a browser: its examples, its boxes, handles and suggestions."""

import io
import random
import tarfile
from base64 import b64decode

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dj_core import load_recipe
from dj_plugins.views import analyze
from dj_plugins.views.analysis import run as analysis_run
from tests.support.analysis_page import (
    assert_equals_a_run,
    box,
    drag,
    its_recipe,
    kept,
    page_of,
)
from tests.support.browser import MARKUP, opened, settle
from tests.support.pictures import encoded, scene
from tests.support.tuning import recipe_for

pytestmark = pytest.mark.xdist_group("analysis tuning")

READ_EXAMPLES = """(panel) => [...panel.children].map((column) =>
  [...column.querySelectorAll(".example")].map((example) => ({
    value: Number(example.querySelector("b").textContent.replaceAll(",", "")),
    kept: example.classList.contains("kept"),
    line: Number(example.querySelector("figcaption span").textContent.split(" ").at(-1)),
    pictures: [...example.querySelectorAll("img")].map((image) => image.src),
    text: example.querySelector("blockquote").textContent,
  })))"""


def examples(page, op):
    """Those below the bound, and those above it."""
    return page.locator(f"#op{op} .examples").first.evaluate(READ_EXAMPLES)


def bounds(page, op):
    return [each.input_value() for each in page.locator(f"#op{op} input").all()]


def type_over(page, op, param, text):
    box(page, op, param).select_text()
    page.keyboard.type(text)


def pixels(url):
    return Image.open(io.BytesIO(b64decode(url.partition(",")[2])))


def prose_rows():
    """A few rows have a bullet, a quarter have an ellipsis, and none has a hash sign."""
    line = "the river and the garden have people with letters of that village."
    odd = {0: [f"- {line}"], **{n: [f"{line}.."] for n in range(1, 50, 4)}}
    return [{"text": "\n".join([line] * 9 + odd.get(n, []))} for n in range(50)]


def test_bounds_that_zero_switches_off(browser, tmp_path):
    with page_of(browser, recipe_for(tmp_path, ["gopher_quality_filter"], prose_rows())) as page:
        page.locator(".range:has(input[name=max_bullet_lines_ratio])").get_by_text("5th").click()
        assert kept(page) == "49"
        assert_equals_a_run(page, tmp_path)
        for text, count in [("0.05", "36"), ("0", "49"), ("-1", "49")]:
            box(page, 0, "max_ellipsis_lines_ratio").fill(text)
            assert kept(page) == count
            assert_equals_a_run(page, tmp_path)
        drag(page, 0, "max_ellipsis_lines_ratio", 0)
        assert kept(page) == "36"
        assert_equals_a_run(page, tmp_path)


@pytest.mark.parametrize("with_own_keep", [False, True])
def test_two_stats_with_one_bound_have_a_chart_each(browser, tmp_path, with_own_keep):
    process = ["gopher_quality_filter" if with_own_keep else "two_stats_filter"]
    with page_of(browser, recipe_for(tmp_path, process, prose_rows())) as page:
        heads = dict(it.split("\n")[:2] for it in page.locator(".chart-head").all_inner_texts())
        assert heads["hash_word_ratio"].endswith("max 0")
        assert not heads["ellipsis_word_ratio"].endswith("max 0")
        boxes = box(page, 0, "max_symbol_word_ratio")
        boxes.first.fill("0.001")
        assert (boxes.last.input_value(), kept(page)) == ("0.001", "37")
        assert_equals_a_run(page, tmp_path)


def test_numbers_that_floats_cannot_tell_apart_are_drawn_without_handles(browser, tmp_path):
    rows = [{"text": "a", "id": 15 * 10**17 + n} for n in range(1000)]
    process = [{"specified_numeric_field_filter": {"field_key": "id", "min_value": rows[7]["id"]}}]
    with page_of(browser, recipe_for(tmp_path, process, rows)) as page:
        assert (page.locator(".chart").count(), page.locator(".handle").count()) == (1, 0)
        assert_equals_a_run(page, tmp_path)


def test_the_rows_next_to_a_bound_are_shown_wherever_it_goes(browser, tmp_path):
    pick = random.Random(0)
    values = sorted(pick.sample(range(1000, 200_000), 5950) + pick.sample(range(10**6, 10**7), 50))
    rows = [{"n": n, "text": f"row of {n}"} for n in pick.sample(values, len(values))]
    with page_of(browser, recipe_for(tmp_path, ["declared_filter"], rows, batch_size=500)) as page:
        for rank, slack in [(3, 0), (80, 0), (1500, 30), (3000, 30), (5990, 0)]:
            box(page, 0, "min_value").fill(str(values[rank]))
            below, above = examples(page, 0)
            assert [it["kept"] for it in below + above] == [False] * 3 + [True] * 3
            assert all(it["text"].endswith(f"row of {it['value']}") for it in below + above)
            skipped = (
                rank - 1 - values.index(below[0]["value"]),
                values.index(above[0]["value"]) - rank,
            )
            assert 0 <= min(skipped) <= max(skipped) <= slack
            notes = page.locator("#op0 .note").all_text_contents()
            assert notes == [f"{count} closer, not quoted" for count in skipped if count]
        box(page, 0, "min_value").fill("0")
        drag(page, 0, "max_value", 0.4)
        below, above = examples(page, 0)
        assert (
            below[0]["value"] <= float(box(page, 0, "max_value").input_value()) < above[0]["value"]
        )
        page.get_by_text("More rows").click()
        assert list(map(len, examples(page, 0))) == [12, 12]


@pytest.mark.parametrize("any_or_all", ["any", "all"])
def test_a_row_with_several_pictures_has_the_colour_of_its_verdict(browser, tmp_path, any_or_all):
    widths = [[20, 60], [30], [50, 10, 70, 80, 38], [44, 90], [35, 25]]
    for width in {width for row in widths for width in row}:
        scene(width, 16).save(tmp_path / f"{width}.png")
    rows = [{"images": [f"{width}.png" for width in row]} for row in widths]
    process = [{"image_shape_filter": {"min_width": 40, "any_or_all": any_or_all}}]
    with page_of(browser, recipe_for(tmp_path, process, rows)) as page:
        for bound in (40, 22, 65):
            box(page, 0, "min_width").fill(str(bound))
            assert_equals_a_run(page, tmp_path)
            for column in examples(page, 0):
                assert len({it["line"] for it in column}) == len(column) > 1
                for it in column:
                    passes = [width >= bound for width in widths[it["line"] - 1]]
                    assert it["kept"] == {"any": any, "all": all}[any_or_all](passes)
                    assert pixels(it["pictures"][0]).width == it["value"]
            failing = page.locator(".examples").first.locator(".failing small").all_text_contents()
            assert failing
            assert all(int(width) < bound for width in failing)


@pytest.mark.parametrize("form", ["bytes", "bytes and path"])
def test_pictures_held_in_the_rows_have_thumbnails(browser, tmp_path, form):
    files = [encoded(Image.new("RGB", (600, 300), (60 * n, 0, 0)), "JPEG") for n in range(4)]
    files.append(files[0][:700])
    held = files if form == "bytes" else [{"bytes": data, "path": MARKUP} for data in files]
    table = pa.table({"photo": held, "n": [1, 2, 3, 4, 5], "text": list("abcde")})
    pq.write_table(table, path := tmp_path / "in.parquet")
    process = [{"image_size_filter": {"image_key": "photo"}}, "declared_filter"]
    with page_of(browser, recipe_for(tmp_path, process, [], dataset_path=str(path))) as page:
        assert page.locator("#op0 .unreadable").count() == 1
        assert page.locator("u").count() == 0
        below, above = examples(page, 1)
        for it in (*below, *above[:2]):
            (picture,) = map(pixels, it["pictures"])
            assert picture.size == (128, 64)
            assert picture.getpixel((9, 9))[0] == pytest.approx(60 * (it["value"] - 1), abs=4)
        assert page.locator("img").evaluate_all("(all) => all.every((it) => it.naturalWidth)")


def test_a_shard_has_thumbnails_even_where_no_op_reads_its_pictures(browser, tmp_path):
    with tarfile.open(path := tmp_path / "in.tar", "w") as shard:
        for n in range(1, 6):
            members = {"jpg": encoded(scene(20 * n, 16), "JPEG"), "txt": b"word " * n}
            for extension, data in members.items():
                member = tarfile.TarInfo(f"{n}.{extension}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))
    settings = {"dataset_path": str(path), "export_path": str(tmp_path / "out.tar")}
    process = [{"text_length_filter": {"min_len": 12}}]
    recipe = recipe_for(tmp_path, process, [], text_keys="txt", image_key="jpg", **settings)
    with page_of(browser, recipe) as page:
        widths = [[pixels(*it["pictures"]).width for it in side] for side in examples(page, 0)]
        assert widths == [[40, 20], [60, 80, 100]]
        box(page, 0, "min_len").fill("20")
        assert_equals_a_run(page, tmp_path)


def test_examples_are_thinned_to_fit_into_the_page(browser, tmp_path, monkeypatch):
    for n in range(150):
        Image.effect_noise((64, 64), 20 + n).save(tmp_path / f"{n}.png")
    rows = [{"images": [f"{n}.png"], "n": n} for n in range(150)]
    recipe = recipe_for(tmp_path, [{"declared_filter": {"min_value": 70}}], rows)
    whole = analyze(recipe).page.stat().st_size
    monkeypatch.setattr(analysis_run, "_EXAMPLE_BYTES", 100_000)
    thinned = analyze(recipe).page
    assert thinned.stat().st_size < 170_000 < whole / 2
    with opened(browser, thinned) as page:
        below, above = examples(settle(page), 0)
        assert [it["value"] for it in below + above] == [69, 68, 67, 70, 71, 72]
        assert all(it["pictures"] for it in below + above)


def test_a_size_takes_units_and_a_refused_entry_changes_nothing(browser, tmp_path):
    for name, size in {"small": 500, "medium": 2000, "large": 1_100_000}.items():
        (tmp_path / name).write_bytes(bytes(size))
    rows = [{"audios": [name], "n": 5} for name in ("small", "medium", "large")]
    with page_of(
        browser, recipe_for(tmp_path, ["audio_size_filter", "declared_filter"], rows)
    ) as page:
        assert bounds(page, 0) == ["0", "1TB"]
        for text, size in [("1MB", 2**20), ("1.5 kib", 1536), ("2,048", 2048), ("600b", 600)]:
            type_over(page, 0, "min_size", text)
            assert load_recipe(its_recipe(page, tmp_path)).plan.body[0].op.min_size == size
        assert_equals_a_run(page, tmp_path)
        before = page.text_content("#recipe")
        for op, param, text, stays in [
            (0, "min_size", "1XB", "600"),
            (0, "min_size", "2TB", "600"),
            (0, "max_size", "7000 words", "1TB"),
            (1, "min_value", "9MB", "3"),
        ]:
            type_over(page, op, param, text)
            assert page.text_content(f"#op{op} .problem").endswith(f"it stays {stays}")
            assert (page.text_content("#recipe"), kept(page)) == (before, "2")
            page.keyboard.press("Tab")
            assert box(page, op, param).input_value() == stays
        box(page, 0, "min_size").press("End")
        for _ in "600":
            page.keyboard.press("Backspace")
        assert page.text_content("#recipe") == before


@pytest.fixture
def hundred(tmp_path):
    process = [{"declared_filter": {"min_value": 20, "max_value": 80}}, "text_length_filter"]
    return recipe_for(tmp_path, process, [{"n": n, "text": "x" * n} for n in range(101)])


def test_handles_in_one_place_can_be_pulled_apart(browser, hundred):
    with page_of(browser, hundred) as page:
        drag(page, 0, "min_value", 1)
        assert bounds(page, 0) == ["80", "80"]
        drag(page, 0, "min_value", 0.3)
        low, high = bounds(page, 0)
        assert (float(low) < 40, high) == (True, "80")
        drag(page, 0, "max_value", 0)
        assert bounds(page, 0) == [low, low]
        drag(page, 0, "max_value", 0.9)
        assert bounds(page, 0)[0] == low
        assert float(bounds(page, 0)[1]) > 80
        drag(page, 1, "min_len", 1)
        drag(page, 1, "min_len", 0.5)
        assert (int(bounds(page, 1)[0]) < 60, bounds(page, 1)[1]) == (True, "")


def test_a_suggestion_is_undone_alone(browser, hundred):
    with page_of(browser, hundred) as page:
        card = page.locator("#op0")
        box(page, 0, "min_value").fill("30")
        card.get_by_text("5th\N{EN DASH}95th").click()
        card.get_by_text("1st\N{EN DASH}99th").click()
        page.locator("#op1").get_by_text("5th\N{EN DASH}95th").click()
        card.get_by_text("Undo").click()
        assert (bounds(page, 0), bounds(page, 1)) == (["5", "95"], ["5", "95"])
        box(page, 0, "max_value").fill("60")
        card.get_by_text("Undo").click()
        assert bounds(page, 0) == ["30", "60"]
        assert card.locator(".undo").is_hidden()
        page.locator("#op1").get_by_text("5th\N{EN DASH}95th").click()
        assert page.locator("#recipe mark").count() == 1
        card.get_by_text("Reset").click()
        assert page.locator("#recipe mark").count() == 0


def test_a_reload_keeps_the_tuning_and_a_new_analysis_does_not(browser, hundred, tmp_path):
    with page_of(browser, hundred) as page:
        box(page, 0, "min_value").fill("30")
        page.locator("#op1").get_by_text("5th\N{EN DASH}95th").click()
        tuned = page.text_content("#recipe")
        page.reload()
        assert settle(page).text_content("#recipe") == tuned
        assert bounds(page, 0) == ["30", "80"]
        assert_equals_a_run(page, tmp_path)
        page.locator("#op1").get_by_text("Undo").click()
        assert page.locator("#recipe mark").count() == 1
        analyze(hundred)
        page.reload()
        assert bounds(settle(page), 0) == ["20", "80"]
        box(page, 0, "min_value").fill("40")
        page.click("#reset")
        page.reload()
        assert bounds(settle(page), 0) == ["20", "80"]
