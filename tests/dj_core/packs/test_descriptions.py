"""A parameter's description reaches the manifest, `dj ops NAME` and the reference."""

import json

from pydantic import Field

from dj_core import Mapper

SOURCE = '''
from pydantic import Field

class ShortFilter(Filter):
    """Keep short rows."""
    text_key: Reads[str] = "text"
    limit: int = Field(default=3, description="The most words, as in <b> | `<i>`.\\x1b[31m")
    plain: bool = False

    def compute_stats(self, row):
        return {"size": len(row[self.text_key].split())}

    def keep(self, stats):
        return stats["size"] <= self.limit

class ShorterFilter(ShortFilter):
    """Keep shorter rows."""
    limit: int = 2
'''


def test_a_new_default_keeps_the_description():
    class Base(Mapper):
        size: int = Field(default=1, description="The size, in bytes.")

    class Larger(Base):
        size: int = 2

    class Reworded(Larger):
        size: int = Field(default=3, description="The size, in words.")

    found = [cls.model_fields["size"] for cls in (Base, Larger, Reworded)]
    assert [(field.default, field.description) for field in found] == [
        (1, "The size, in bytes."),
        (2, "The size, in bytes."),
        (3, "The size, in words."),
    ]


def test_listings_show_descriptions_as_text(bench, cli):
    bench.install("dj-acme", SOURCE)
    for name in ("short_filter", "shorter_filter"):
        (op,) = json.loads(cli("ops", name, "--json").out)
        assert op["params"]["limit"]["description"].startswith("The most words")
        assert "description" not in op["params"]["plain"]
        page = cli("ops", name).out
        assert "integer\n    The most words, as in <b> | `<i>`." in page
        assert "\x1b" not in page
    row = "| `limit` | `integer` | `2` | The most words, as in &lt;b> \\| `<i>`."
    assert row in cli("ops", "--markdown", "dj-acme").out


def test_a_manifest_without_descriptions_is_listed_and_passes_its_check(bench, cli):
    file = bench.install("dj-acme", SOURCE) / "dj_manifest.json"
    manifest = json.loads(file.read_text())
    for op in manifest["ops"].values():
        del op["params"]["limit"]["description"]
    file.write_text(json.dumps(manifest))
    assert "limit" in cli("ops", "short_filter").out
    assert "descriptions are out of date" in cli("pack", "check", "dj-acme").out


def test_a_manifest_may_lack_what_a_base_class_has_gained_but_not_its_own(bench, cli):
    source = "class Same(Deduplicator):\n    own: int = 0\n    compute_keys = lambda op, row: 'k'"
    file = bench.install("dj-acme", source) / "dj_manifest.json"
    manifest = json.loads(file.read_text())
    for name, status in (("prefer", 0), ("own", 1)):
        del manifest["ops"]["same"]["params"][name]
        file.write_text(json.dumps(manifest))
        assert (
            "out of date" in cli("pack", "check", "dj-acme", "--op", "dj-acme", status=status).out
        )


def test_an_inter_var_is_described_too(cli):
    page = cli("ops", "words").out
    assert page.startswith("words (inter-var from dj-fusion")
    assert "The field that holds the text." in page
