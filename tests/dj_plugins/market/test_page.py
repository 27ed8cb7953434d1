"""The index's page, in headless Chromium, for a site that is built from real wheels."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dj_plugins.market.site import build_site
from tests.support.browser import MARKUP, chromium, opened
from tests.support.packs import Workbench, a_filter, an_inter_var, build, served

pytestmark = pytest.mark.xdist_group("index-page")

ROOT = Path(__file__).resolve().parents[3]


def a_parameter(name, default, description):
    field = f"__import__('pydantic').Field({default!r}, description={description!r})"
    return f"    {name}: {type(default).__name__} = {field}\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    bench = Workbench(tmp_path_factory.mktemp("page"))
    volume = a_parameter("max_volume", 11, "The most decibels that `limit` allows.")
    bench.wheel("dj-acme", a_filter() + volume, description="Against noise.")
    bench.wheel("dj-clauses", an_inter_var() + a_filter("ClauseFilter", shares="Clauses"))
    odd = a_filter("OddFilter", doc=f"{MARKUP}\n\n`{MARKUP}`") + a_parameter("sign", MARKUP, MARKUP)
    bench.wheel("dj-odd", odd, description=MARKUP, dependencies=["dj-absent>=2"])
    bench.forget()
    build(ROOT / "examples/dj-readability", bench.wheels)
    build_site(bench.wheels, bench.root / "site", MARKUP)
    return bench.root / "site"


@pytest.fixture(scope="module")
def full_site(tmp_path_factory, engine_wheel):
    """The engine, a pack from the first release, and the pack that it needs."""
    wheels = tmp_path_factory.mktemp("full")
    shutil.copy(engine_wheel, wheels)
    for folder in ("tests/stored/dj-quality", "examples/dj-sentences"):
        build(ROOT / folder, wheels)
    build_site(wheels, wheels / "our packs", "Packs")
    return wheels / "our packs"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, site):
    with served(site) as url, opened(browser, url) as page:
        yield page


@pytest.fixture(scope="module")
def full_page(browser, full_site):
    with served(full_site) as url, opened(browser, url) as page:
        yield page


def shown(page):
    return page.locator(".member:visible .name").all_inner_texts()


def searched(page, words):
    page.fill("#words", words)
    return shown(page)


def entry(page, name):
    found = page.locator(f"[id='{name}']")
    if found.get_attribute("open") is None:
        found.locator("summary").click()
    return found


def test_it_narrows_by_word_kind_and_inter_var(page):
    assert shown(page)[:4] == ["shout_filter", "clause_filter", "clauses", "odd_filter"]
    assert searched(page, "NOISE quiet") == ["shout_filter"]
    assert page.inner_text("#count") == "1 result in 1 pack"
    assert (searched(page, "zebra"), page.inner_text("#count")) == ([], "Nothing matches")
    page.fill("#words", "")
    page.select_option("#inter-var", "lines")
    assert shown(page) == ["clause_filter", "clauses"]
    page.select_option("#kind", "inter-var")
    assert shown(page) == ["clauses"]


def test_a_parameter_is_found_and_described(page):
    assert searched(page, "decibels") == searched(page, "max_volume") == ["shout_filter"]
    assert page.inner_text(".found:visible") == "Parameter: max_volume"
    text = entry(page, "dj-acme/shout_filter").inner_text()
    assert "max_volume integer = 11\nThe most decibels that limit allows." in text


def test_search_lists_the_best_matches_first_and_mentions_on_request(full_page):
    assert searched(full_page, "rep_len") == [
        "character_repetition_filter",
        "word_repetition_filter",
    ]
    assert searched(full_page, "sentence count")[0] == "sentence_count_filter"
    assert searched(full_page, "words")[0] == "words"
    about_data = searched(full_page, "data")
    assert "alphanumeric_filter" not in about_data
    full_page.check("#all")
    assert "alphanumeric_filter" in shown(full_page)
    full_page.uncheck("#all")
    assert shown(full_page) == about_data


@pytest.mark.parametrize(
    "words", ["hf_tokenizer", "Emails", "min", "lines dedup", "duplicates", "xactl"]
)
def test_the_page_and_the_command_find_the_same(full_page, bench, cli, words):
    hits = json.loads(cli("pack", "search", words, "--json").out)
    expected = [hit["name"] for hit in hits if hit["kind"] not in ("hook", "command")]
    full_page.fill("#words", words)
    found = full_page.locator("#dj-fusion .member:visible .name").all_inner_texts()
    assert sorted(found) == sorted(expected) != []


@pytest.mark.parametrize("from_a_folder", [False, True])
def test_back_and_a_reload_keep_the_search(browser, site, from_a_folder):
    with (
        served(site) as url,
        opened(browser, site / "index.html" if from_a_folder else url) as page,
    ):
        page.select_option("#kind", "filter")
        page.fill("#words", "shout & ")
        entry(page, "dj-acme/shout_filter").get_by_role("link", name="odd_filter").click()
        page.wait_for_selector("[id='dj-odd/odd_filter'] .parameters")
        page.go_back()
        page.wait_for_selector("#dj-odd", state="hidden")
        page.get_by_role("link", name="an index for pip").click()
        page.wait_for_url("**/simple/index.html")
        for step in (page.go_back, page.reload):
            step()
            assert shown(page) == ["shout_filter"]
            assert [page.input_value(it) for it in ("#words", "#kind")] == ["shout & ", "filter"]
        page.goto(f"{url}/?kind=gone&inter-var=%#%")
        assert len(shown(page)) == 7


def test_it_lists_only_the_ops_that_fuse(full_page):
    def partners(name, certainty):
        full_page.fill("#words", name.replace("/", " "))
        return set(entry(full_page, name).locator(f".{certainty} code").all_inner_texts())

    words = partners("dj-fusion/words_num_filter", "certain")
    assert "word_repetition_filter" in words
    assert "sentence_count_filter" in partners("dj-fusion/average_line_length_filter", "certain")
    assert not {"perplexity_filter", "words_num_filter", "text_length_filter"} & words
    assert partners("dj-fusion/alphanumeric_filter", "certain") == {"special_characters_filter"}
    assert not partners("dj-fusion/llm_quality_score_filter", "partners")
    assert not partners("dj-quality/gopher_quality_filter", "certain")
    older = partners("dj-quality/gopher_quality_filter", "possible")
    assert "words_num_filter" in older
    assert "perplexity_filter" not in older


@pytest.mark.parametrize("from_a_folder", [False, True])
def test_every_install_command_works_when_pasted(browser, full_site, tmp_path, from_a_folder):
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "PIP_TARGET": str(tmp_path),
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
    }
    with served(full_site) as url:
        address = (full_site / "index.html").as_uri() if from_a_folder else f"{url}/"
        with opened(browser, f"{address}?q=filter#dj-fusion") as page:
            commands = page.locator(".install:visible").all_inner_texts()
        for command in commands:
            subprocess.run(command, shell=True, env=variables, input=b"y\n", check=True)
    installed = {path.name.partition("-")[0] for path in tmp_path.glob("*.dist-info")}
    assert installed == {"dj_fusion", "dj_quality", "dj_sentences"}


def test_it_warns_of_a_pack_that_the_index_lacks(page, full_page):
    by_name, by_inter_var = page.locator(".warning").all_inner_texts()
    assert by_name.startswith("dj-odd needs dj-absent>=2, and this index lacks it")
    assert by_inter_var.startswith("dj-readability needs dj-sentences>=0.1")
    assert "cannot be installed from this index alone" in by_inter_var
    assert page.locator("#dj-readability .install").count() == 0
    assert full_page.locator(".warning").count() == 0


def test_requirements_are_folded_and_grouped_by_extra(full_page):
    full_page.fill("#words", "dj-fusion")
    engine = full_page.locator("#dj-fusion")
    assert "numpy" not in engine.inner_text()
    for group in (".libraries", ".extras"):
        engine.locator(f"{group} summary").click()
    libraries = engine.locator(".libraries li").all_inner_texts()
    assert {"numpy>=2", 'backports-zstd>=1 if python_version < "3.14"'} <= set(libraries)
    assert engine.locator("dt:has-text('[s3]') + dd li").inner_text().startswith("s3fs>=")
    assert "extra ==" not in engine.inner_text()


def test_it_fits_a_phone(browser, full_site):
    with opened(browser, full_site / "index.html", width=360, height=700) as page:
        page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_packs_text_stays_text(page):
    entry(page, "dj-odd/odd_filter")
    assert page.title() == MARKUP
    assert page.inner_text("#dj-odd").count(MARKUP) == 5
    assert page.locator("img, u").count() == 0


def test_it_lists_everything_from_a_folder_without_scripts(browser, site):
    with opened(browser, site / "index.html", java_script_enabled=False) as page:
        assert len(shown(page)) == 7
        assert page.locator(".install:visible").count() == 0
        assert "--index" in page.inner_text("header")
