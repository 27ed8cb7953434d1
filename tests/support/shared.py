"""The reference material that lies beside the checkout, and skipping where it does not."""

import json
import lzma
from itertools import islice
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def corpus(step=1, limit=None):
    """Every `step`th document of the benchmark corpus."""
    with lzma.open(SHARED / "bench" / "corpus.jsonl.xz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in islice(islice(lines, 0, None, step), limit)]
