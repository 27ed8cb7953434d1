"""Models of the real architectures with a few random weights, for the conformance kit."""

import string
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from dj_plugins.media.needs import require
from dj_plugins.models.checkpoints import Checkpoint
from dj_plugins.models.loading import loading

_SPECIAL = ["[PAD]", "[UNK]", "[MASK]", "[CLS]", "[SEP]"]
_WORDS = [*_SPECIAL, *string.ascii_lowercase, *(f"##{c}" for c in string.ascii_lowercase)]
_LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 0.3,
}
_SQUARE = {"height": 16, "width": 16}

VISION = {**_LAYERS, "image_size": 16, "patch_size": 8}
TEXT = {**_LAYERS, "vocab_size": len(_WORDS), "max_position_embeddings": 32, "pad_token_id": 0}


def saved(build: Callable[[Any], list[Any]]) -> Callable[[Path], str]:
    """Turns a function that builds a model's parts into one that writes them under a folder."""

    @wraps(build)
    def save(folder: Path) -> str:
        require("a model", "models", "torch", "transformers")
        import torch
        import transformers

        target = folder / build.__name__
        with torch.random.fork_rng([]), loading(Checkpoint(build.__name__, target), "example"):
            torch.manual_seed(0)
            for part in build(transformers):
                part.save_pretrained(target)
        return str(target)

    return save


def tokenizer(library: Any) -> Any:
    return library.BertTokenizer({word: number for number, word in enumerate(_WORDS)})


def image_processor(library: Any, family: str) -> Any:
    cropped = {"size": {"shortest_edge": 16}, "crop_size": _SQUARE}
    name = f"{family}ImageProcessor"
    kind = getattr(library, f"{name}Pil", None) or getattr(library, name)
    return kind(**cropped if family == "CLIP" else {"size": _SQUARE})


@saved
def vit(library: Any) -> list[Any]:
    config = library.ViTConfig(**VISION, id2label={0: "plain", 1: "marked"})
    return [library.ViTForImageClassification(config), image_processor(library, "ViT")]


@saved
def bert(library: Any) -> list[Any]:
    config = library.BertConfig(**TEXT, id2label={0: "poor", 1: "fair", 2: "good"})
    return [library.BertForSequenceClassification(config), tokenizer(library)]


@saved
def clip(library: Any) -> list[Any]:
    text = {**TEXT, "bos_token_id": _WORDS.index("[CLS]"), "eos_token_id": _WORDS.index("[SEP]")}
    config = library.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=8)
    return [library.CLIPModel(config), tokenizer(library), image_processor(library, "CLIP")]


@saved
def blip(library: Any) -> list[Any]:
    text = {**TEXT, "encoder_hidden_size": 16, "bos_token_id": 3, "sep_token_id": 4}
    config = library.BlipConfig(text_config=text, vision_config=VISION, initializer_range=0.3)
    model = library.BlipForImageTextRetrieval(config)
    return [model, tokenizer(library), image_processor(library, "Blip")]


@saved
def scorer(library: Any) -> list[Any]:
    config = library.ViTConfig(**VISION, num_labels=1)
    return [library.ViTForImageClassification(config), image_processor(library, "ViT")]
