"""The JSON Schema takes the recipes that a run takes, and refuses misspelt ones."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from dj_core import RecipeError, Registry, load_recipe
from dj_core.recipe.document import parse_document
from dj_core.sdk.examples import examples_of
from tests.support.packs import a_filter
from tests.support.shared import SHARED

ROOT = Path(__file__).resolve().parents[3]
SCHEMA = json.loads((ROOT / "docs" / "recipe.schema.json").read_bytes())
PROVIDER = """
class Echo(TextMapper):
    "Echo the text."
    abstract = True
    entry_name = "echo_mapper"
    times: int = 2

@hookimpl
def dj_provide_op(name):
    return Echo if name == "echo_mapper" else None

@hookimpl
def dj_provided_op_names():
    return ["echo_mapper"]
"""


def parsed(recipe):
    return parse_document(recipe, "recipe").data


def mistakes(recipe, schema=SCHEMA):
    data = parsed(recipe) if isinstance(recipe, str) else recipe
    return [f"{e.json_path}: {e.message:.200}" for e in Draft7Validator(schema).iter_errors(data)]


def published_recipes():
    for path in [*ROOT.glob("examples/*/*.yaml"), *SHARED.glob("recipes/*.yaml")]:
        yield f"{path.parent.name}/{path.name}", path.read_text("utf-8")
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for at, block in enumerate(
            re.findall(r"(?ms)^```yaml\n(.*?)^```$", page.read_text("utf-8"))
        ):
            yield f"{page.name}, block {at}", block


def test_it_is_a_schema():
    Draft7Validator.check_schema(SCHEMA)


def test_every_published_recipe_that_loads_is_valid():
    found = {name: mistakes(recipe) for name, recipe in published_recipes()}
    assert len(found) > 30
    for name, recipe in published_recipes():
        if found[name]:
            with pytest.raises(RecipeError):
                pytest.fail(f"{name}: {found[name]}, yet it loads as {load_recipe(parsed(recipe))}")


def test_every_op_takes_its_defaults_and_its_examples():
    steps = [{example.name: example.params} for example in examples_of("dj_plugins")]
    ops = Registry().packs["dj-fusion"].manifest.ops
    steps = [step for step in steps if step.keys() <= ops.keys() and is_json(step)]
    for name, op in ops.items():
        defaults = {key: it["default"] for key, it in op.params.items() if "default" in it}
        steps += [name, {name: None}, {f"dj-fusion/{name}": defaults}]
    assert mistakes({"process": steps}) == []


def is_json(value):
    return "NOT JSON" not in json.dumps(value, default=lambda _: "NOT JSON")


ACCEPTED = [
    "{np: null, text_keys: body, project_name: 7, suffixes: .txt, process: null}",
    "{export_shard_size: 1.5 GiB, dedup_memory: 1MB, max_row_size: 4096}",
    "{use_cache: true, open_monitor: false, decrypt_after_reading: false, image_key: pictures}",
    "{dataset: [{path: a.jsonl, weight: 2}], read_options: {delimiter: tab}}",
    "{dataset: {configs: [{type: remote, source: huggingface, path: a/b, split: train}]}}",
    "{min_num: 3, process: [words_num_filter]}",
    "{api_model: m, process: [llm_mapper: {prompt: '{text}', schema: {type: string}}]}",
    "process: [dj_fusion/text_length_filter: {max_len: .inf, text_key: null, turbo: true}]",
    "process: [dj-fusion/text_length_filter, image_size_filter: {max_size: 124KB}]",
    "process: [clean_html_mapper: {text_key: [a, b], num_proc: -1, mem_required: 1.5}]",
    "process: [fix_unicode_mapper: {normalization: nfkc}, pii_mapper: {kinds: email}]",
    "process: [token_budget_selector: {tokens: 1.5B}]",
    "process: [gopher_repetition_filter: {top_n_grams: [[2, 0.3]]}]",
    "process: [if: {condition: 'a > 1', then: [while: {condition: changed, do: [pii_mapper]}]}]",
    "process: [general_fused_op: {batch_size: 5, fused_op_list: [text_length_filter: null]}]",
]
REFUSED = [
    "export_pth: out.jsonl",
    "np: 0",
    "dedup_memory: plenty",
    "fusion_strategy: fast",
    "decrypt_after_reading: true",
    "read_options: {delimeter: ';'}",
    "dataset: {configs: [{path: a.jsonl}], max_samples: 3}",
    "process: {text_length_filter: null}",
    "process: [text_lenght_filter]",
    "process: [text_lenght_filter: {min_len: 3}]",
    "process: [dj-other/text_length_filter: null]",
    "process: [text_length_filter: {min_lem: 3}]",
    "process: [dj-fusion/text_length_filter: {min_lem: 3}]",
    "process: [text_length_filter: {min_len: few}]",
    "process: [text_length_filter: {text_key: [a, b]}]",
    "process: [{text_length_filter: null, min_len: 3}]",
    "process: [image_size_filter: {max_size: 12 pixels}]",
    "process: [pii_mapper: {kinds: [emial]}]",
    "process: [gopher_repetition_filter: {top_n_grams: [[0, 0.3]]}]",
    "process: [if: {then: []}]",
    "process: [if: {condition: a, then: [], els: []}]",
    "process: [if: {condition: a, then: [], else: [while: {condition: a, do: [pi_mapper]}]}]",
    "process: [while: {condition: a, do: [pii_mapper: {kind: email}]}]",
    "process: [general_fused_op: {fused_op_list: [pi_mapper: null]}]",
    "{requires: [dj-fusion>=0.1], process: [pi_mapper]}",
    "{requires: [dj-acme], process: [pii_mapper: {kind: email}]}",
]


@pytest.mark.parametrize("recipe", ACCEPTED)
def test_what_a_run_accepts_is_valid(recipe):
    load_recipe(parsed(recipe))
    assert mistakes(recipe) == []


@pytest.mark.parametrize("recipe", REFUSED)
def test_what_a_run_refuses_is_invalid(recipe):
    with pytest.raises(RecipeError):
        load_recipe(parsed(recipe))
    assert mistakes(recipe)


@pytest.mark.parametrize(
    "line", ["requires: [dj-fusion-extras>=1]", "requires: dj-acme", "custom_operator_paths: a.py"]
)
def test_a_recipe_may_bring_ops_that_the_schema_lacks(line):
    assert mistakes(f"{line}\nlimit_of_mine: 3\nprocess: [my_filter: {{size: 3}}]") == []


def test_the_command_describes_the_installed_packs(bench, cli, caplog):
    bench.install("dj-acme", a_filter() + a_filter("PiiMapper") + PROVIDER, hooks=["provider.echo"])
    broken = bench.install("dj-broken", a_filter("OddFilter")) / "__init__.py"
    broken.write_text("print('loading'); 1 / 0")
    schema = json.loads(cli("schema").out)
    assert "odd_filter" in caplog.text
    valid = """[
        shout_filter: {limit: 4}, odd_filter: {any: 1}, echo_mapper: {times: 3},
        pii_mapper: {limit: 4}, dj-acme/pii_mapper: {limit: 4}, dj-fusion/pii_mapper: {kinds: card}
    ]"""
    assert mistakes(f"{{requires: [dj-acme], process: {valid}}}", schema) == []
    for step in (
        "shout_filter: {limit: few}",
        "echo_mapper: {time: 3}",
        "dj-fusion/pii_mapper: {limit: 4}",
        "shoot_filter",
    ):
        assert mistakes(f"{{requires: [dj-acme], process: [{step}]}}", schema), step
    assert "times" in cli("ops", "echo_mapper").out


def test_old_names_are_valid_and_deprecated(bench, cli):
    renames = '    old_op_names = ("yell_filter",)\n    old_param_names = {"most": "limit"}\n'
    bench.install("dj-acme", a_filter() + renames)
    schema = json.loads(cli("schema").out)
    recipe = "{most: 5, process: [yell_filter: {most: 4}, dj-acme/yell_filter: {limit: 4}]}"
    load_recipe(parsed(recipe))
    assert mistakes(recipe, schema) == []
    assert mistakes("process: [yell_filter: {most: few}]", schema)
    steps, op = (
        schema["definitions"][it]["properties"] for it in ("step", "op.dj-acme.shout_filter")
    )
    assert [name for name, it in (steps | op).items() if it.get("deprecated")] == [
        "yell_filter",
        "most",
    ]
    assert op["most"]["deprecationMessage"] == "It is now called 'limit'."
