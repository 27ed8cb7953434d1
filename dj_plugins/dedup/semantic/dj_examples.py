"""Parameters and rows for `dj pack check`: a tiny model, so that the checks need no download."""

from dj_core import Example
from dj_plugins.models import tiny_text_classifier

_ROWS = [
    {"text": "one", "embedding": [1.0, 0.0, 0.2]},
    {"text": "two", "embedding": [0.0, 1.0, 0.0]},
    {"text": "one", "embedding": [2.0, 0.1, 0.3]},
]

EXAMPLES = [
    Example(
        "semantic_deduplicator",
        lambda folder: {"hf_model": tiny_text_classifier(folder)},
        _ROWS,
    ),
    Example("semantic_deduplicator", {"embedding_key": "embedding"}, _ROWS),
]
