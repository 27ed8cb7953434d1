import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from dj_core import DjError, Pipeline, RecipeError
from dj_plugins.dedup.semantic import search
from dj_plugins.models import tiny
from dj_plugins.models.network import Network
from tests.support.files import read_jsonl, write_jsonl


def op(**params):
    return {"semantic_deduplicator": {"embedding_key": "vector", **params}}


def rows_of(vectors):
    return [{"id": number, "vector": vector} for number, vector in enumerate(vectors)]


def kept(vectors, **params):
    result = Pipeline([op(**params)]).process(rows_of(vectors))
    assert result.errors == []
    return [row["id"] for row in result.rows]


def plain(vectors, threshold):
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    groups = connected_components(units @ units.T >= threshold)[1]
    return sorted(np.unique(groups, return_index=True)[1].tolist())


def clustered(count, seed=0):
    """Vectors of unequal length, among them copies and pairs on both sides of a cosine of 0.9."""
    rng = np.random.default_rng(seed)
    sources = rng.normal(size=(count, 32))[rng.integers(0, count, count)]
    noise = rng.normal(size=sources.shape) * rng.choice([0, 0.2, 0.35], (count, 1))
    return (sources + noise) * rng.uniform(0.1, 10, (count, 1))


@pytest.mark.parametrize("threshold", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("count", [1, 2, 300, 1500])
def test_a_small_dataset_agrees_with_brute_force(count, threshold):
    vectors = clustered(count)
    assert kept(vectors, threshold=threshold) == plain(vectors, threshold)


def test_cells_find_nearly_all_duplicates_and_no_others(monkeypatch):
    monkeypatch.setattr(search, "MOST_ROWS_IN_ONE_CELL", 0)
    vectors = clustered(2500)
    expected, found = plain(vectors, 0.9), kept(vectors)
    assert set(found) >= set(expected)
    assert 2500 - len(found) >= 0.99 * (2500 - len(expected)) > 500
    assert len(kept(vectors, num_probes=1)) > len(found)
    assert kept(vectors, num_probes=2500) == expected


def test_noise_in_the_last_digits_changes_nothing():
    vectors = clustered(5000)
    noise = 1 + 2e-7 * np.random.default_rng(1).normal(size=vectors.shape)
    assert kept(vectors * noise, num_probes=2) == kept(vectors, num_probes=2)


def test_the_result_does_not_depend_on_how_it_is_run(tmp_path):
    vectors = clustered(4500).round(3).tolist()
    # With so few probes many pairs are missed, and every run must miss the same ones.
    expected = kept(vectors, num_probes=2)
    assert len(expected) > len(kept(vectors))
    source = write_jsonl(tmp_path / "in.jsonl", rows_of(vectors))
    for number, settings in enumerate(
        [
            {"np": 1, "batch_size": 77},
            {"np": 2, "dedup_memory": "1KB"},
            {"np": 2, "executor_type": "datasets"},
        ]
    ):
        Pipeline([op(num_probes=2)], **settings).run(source, out := tmp_path / f"{number}.jsonl")
        assert [row["id"] for row in read_jsonl(out)] == expected


def test_copies_are_compared_once(monkeypatch):
    compared, similar = [], search._similar

    def counting(queries, stored, threshold):
        compared.append(len(queries) * len(stored))
        return similar(queries, stored, threshold)

    monkeypatch.setattr(search, "_similar", counting)
    assert kept([[1, 2, 3], [3, -2, 1]] * 5000) == [0, 1]
    assert sum(compared) < 100


def test_a_threshold_of_one_finds_equal_directions():
    vectors = np.random.default_rng(0).normal(size=(200, 384))
    assert kept(np.concatenate([vectors, 3 * vectors]), threshold=1) == list(range(200))


def test_a_vector_of_zeros_is_no_duplicate():
    assert kept([[0, 0], [0, 0], [1, 0], [2, 0]]) == [0, 1, 2]
    assert kept([[0, 0]] * 2) == [0, 1]
    assert kept([]) == []


@pytest.mark.parametrize("bad", [None, [], "1", "ab", 3, [1, None], [[1], [0]], [np.inf, 0], {}])
def test_a_bad_embedding_fails_only_its_row(bad):
    result = Pipeline([op()]).process(rows_of([bad, [1, 0], [1, 0.1]]))
    assert [row["id"] for row in result.rows] == [1]
    (error,) = result.errors
    assert "the field 'vector'" in error["error"]


def test_embeddings_of_two_lengths_stop_the_run():
    with pytest.raises(DjError, match="2 numbers in its first row and one of 3 in row 3; embed"):
        kept([[1, 0], [0, 1], [1, 0, 0], [1]])


@pytest.mark.parametrize("threshold", [0, 1.1])
def test_the_threshold_is_a_positive_cosine(threshold):
    with pytest.raises(RecipeError, match="threshold"):
        kept([[1]], threshold=threshold)


@pytest.mark.xdist_group("models")
def test_a_filter_on_the_same_model_shares_the_embeddings(tmp_path, monkeypatch):
    model, embedded, embed = tiny.tiny_text_classifier(tmp_path), [], Network.tokens

    def recording(network, texts, most):
        embedded.extend(texts)
        return embed(network, texts, most)

    monkeypatch.setattr(Network, "tokens", recording)
    ops = [
        {"text_classifier_filter": {"hf_model": model, "label": "good", "min_score": 0}},
        {"semantic_deduplicator": {"hf_model": model, "threshold": 1}},
    ]
    texts = ["a cat", "a photo of the dog", "A cat"]
    result = Pipeline(ops, fusion_strategy="greedy").process({"text": text} for text in texts)
    assert [row["text"] for row in result.rows] == texts[:2]
    assert sorted(embedded) == sorted(texts)


def test_the_survivor_can_be_chosen_and_is_named(tmp_path):
    rows = rows_of([[1, 0], [0, 1], [1, 0.1], [1, 0.2], [-1, 0]])
    ops = [op(prefer="highest", prefer_key="id", group_size_key="size")]
    pipeline = Pipeline(ops, keep_rejects=True, np=2)
    pipeline.run(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "res.jsonl")
    result = pipeline.process(rows)
    written = read_jsonl(tmp_path / "res.jsonl"), read_jsonl(tmp_path / "res.run/rejects.jsonl")
    for left, rejects in (written, (result.rows, result.rejects)):
        assert [(row["id"], row["size"]) for row in left] == [(1, 1), (3, 3), (4, 1)]
        assert [(it["line"], it["duplicate_of"]["line"]) for it in rejects] == [(1, 4), (3, 4)]


@pytest.mark.parametrize("parameter", ["save_index", "against"])
def test_it_has_no_index(parameter, tmp_path):
    with pytest.raises(RecipeError, match=parameter):
        kept([[1]], **{parameter: str(tmp_path)})


def test_a_run_in_which_no_row_arrives(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"vector": [1], "text": ""}])
    ops = [{"text_length_filter": {"min_len": 1}}, op()]
    assert Pipeline(ops, np=1).run(source, tmp_path / "res.jsonl").rows_out == 0
