"""How far half precision moves the scores of real models.

python benchmarks/precision.py FOLDER_OF_PHOTOS TEXTS.jsonl
"""

import json
import sys
from itertools import islice
from pathlib import Path

import numpy as np

from dj_core import Mapper, Pipeline, Row, Shared
from dj_plugins.image import UsesImages
from dj_plugins.models import ImageEmbeddings, ModelParams, TextEmbeddings, softmax

MODELS = {
    "google/vit-base-patch16-224": "images",
    "facebook/dinov2-small": "images",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "text",
    "sentence-transformers/all-MiniLM-L6-v2": "text",
}
ROWS = 24


class Outputs(UsesImages, ModelParams, Mapper):
    hf_model: str

    of_images = Shared(ImageEmbeddings, when=lambda op: MODELS[op.hf_model] == "images")
    of_text = Shared(TextEmbeddings, when=lambda op: MODELS[op.hf_model] == "text")

    def process(self, row: Row) -> dict[str, object]:
        is_text = MODELS[self.hf_model] == "text"
        return {"output": row[self.of_text] if is_text else row[self.of_images][0]}


def scores(model: str, dtype: str, rows: list[dict[str, str]]) -> np.ndarray:
    """Every probability of a classifier, or else the cosine of every pair of rows."""
    result = Pipeline([Outputs(hf_model=model, dtype=dtype)], optional_fields="images").process(
        rows
    )
    outputs = [row["output"] for row in result.rows]
    if len(outputs[0].logits):
        return np.array([softmax(output.logits) for output in outputs])
    vectors = np.array([output.vector for output in outputs])
    return vectors @ vectors.T


def main() -> None:
    photos = sorted(Path(sys.argv[1]).rglob("*.jpg"))[:ROWS]
    with open(sys.argv[2], encoding="utf-8") as lines:
        texts = [json.loads(line)["text"][:300] for line in islice(lines, ROWS)]
    rows = {
        "images": [{"images": str(path)} for path in photos],
        "text": [{"text": t} for t in texts],
    }
    print("| Model | float16 | bfloat16 |\n| --- | --- | --- |")
    for model, kind in MODELS.items():
        full, *halves = (scores(model, d, rows[kind]) for d in ("float32", "float16", "bfloat16"))
        gaps = " | ".join(f"{np.abs(half - full).max():.4f}" for half in halves)
        print(f"| `{model}` | {gaps} |", flush=True)


if __name__ == "__main__":
    main()
