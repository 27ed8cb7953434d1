"""What an index says of fusing, against what the planner does."""

from itertools import combinations

from dj_core import Fused, Registry, UsageError, load_recipe, walk
from dj_plugins.market.fusing import Fusing, ListedOp
from dj_plugins.market.releases import release_of_pack
from tests.support.packs import a_filter, an_inter_var


def listed_pairs(*packs):
    releases = [release_of_pack(Registry().packs[name]) for name in packs]
    fusing = Fusing(releases)
    return {
        frozenset({ListedOp(release.name, name), partner})
        for release in releases
        for name, op in release.ops.items()
        for partner in fusing.partners(release.name, name, op).certain
    }


def planned_pairs(*packs):
    """Return the ops that need no parameter, and the pairs of them that a plan fuses."""
    ops, registry = {}, Registry()
    for pack in (registry.packs[name] for name in packs):
        for name in filter(pack.shares, pack.manifest.ops):
            try:
                plan = load_recipe({"process": [f"{pack.name}/{name}"]}, registry=registry).plan
            except UsageError:
                continue
            ops[ListedOp(pack.name, name)] = plan.body[0].op

    def fuses(*pair):
        recipe = {"process": [ops[op] for op in pair], "fusion_strategy": "greedy"}
        plan = load_recipe(recipe, registry=registry).optimized()
        return any(isinstance(node, Fused) for node in walk(plan.body))

    def names(op):
        return {inter_var.entry_name for inter_var in ops[op].inter_vars}

    candidates = [(a, b) for a, b in combinations(ops, 2) if names(a) & names(b)]
    return set(ops), {frozenset((a, b)) for a, b in candidates if fuses(a, b) or fuses(b, a)}


def test_built_in_ops_are_listed_exactly_if_the_planner_fuses_them():
    ops, planned = planned_pairs("dj-fusion")
    assert len(planned) > 100
    assert {pair for pair in listed_pairs("dj-fusion") if pair <= ops} == planned


def a_deduplicator(name):
    return f"""
class {name}(Deduplicator):
    "Drop copies."
    shared = Shared(Words)

    def compute_keys(self, row):
        return [str(row[self.shared])]
"""


def test_parameters_conditions_namesakes_and_whole_dataset_steps_count(bench):
    shares = {
        "Plain": "Words",
        "Restated": "Words, lang='en'",
        "Titles": "Words, text_key='title'",
        "MoreTitles": "Words, text_key=lambda op: 'title'",
        "Unused": "Words, when=lambda op: op.limit > 5",
        "Clause": "Clauses",
    }
    source = "".join(a_filter(name, shares=shared) for name, shared in shares.items())
    bench.install("dj-a", an_inter_var() + source + a_deduplicator("One") + a_deduplicator("Two"))
    own_words = "class Words(InterVar[str]):\n    'Another class of the same name.'\n"
    bench.install("dj-b", own_words + a_filter("Namesake"))
    pairs = listed_pairs("dj-a", "dj-b")
    assert sorted(" ".join(sorted(op.name for op in pair)) for pair in pairs) == [
        "more_titles titles",
        "one plain",
        "one restated",
        "plain restated",
        "plain two",
        "restated two",
    ]
    assert pairs == planned_pairs("dj-a", "dj-b")[1]


def test_a_required_parameter_counts_as_the_same_in_both_ops(bench):
    needy = [
        a_filter(name) + "    model_dir: str\n    tokenization: bool = True\n"
        for name in ("First", "Second")
    ]
    bench.install("dj-a", "".join(needy) + a_filter("Plain") + "    tokenization: bool = True\n")
    assert listed_pairs("dj-a") == {
        frozenset({ListedOp("dj-a", "first"), ListedOp("dj-a", "second")})
    }
