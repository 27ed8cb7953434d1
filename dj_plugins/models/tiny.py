"""Models of the real architectures with a few random weights, so that tests need no download."""

import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dj_plugins.media import require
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

    # Not `wraps`, which would show the builder's signature in the reference.
    save.__name__ = save.__qualname__ = build.__name__
    save.__doc__ = build.__doc__
    return save


def tokenizer(library: Any) -> Any:
    return library.BertTokenizer({word: number for number, word in enumerate(_WORDS)})


def image_processor(library: Any, family: str) -> Any:
    cropped = {"size": {"shortest_edge": 16}, "crop_size": _SQUARE}
    name = f"{family}ImageProcessor"
    kind = getattr(library, f"{name}Pil", None) or getattr(library, name)
    return kind(**cropped if family == "CLIP" else {"size": _SQUARE})


@saved
def tiny_image_classifier(library: Any) -> list[Any]:
    """Save a tiny ViT with the labels `plain` and `marked` under a folder, and return its path."""
    config = library.ViTConfig(**VISION, id2label={0: "plain", 1: "marked"})
    return [library.ViTForImageClassification(config), image_processor(library, "ViT")]


@saved
def tiny_text_classifier(library: Any) -> list[Any]:
    """Save a tiny BERT with the labels `poor`, `fair` and `good`, and return its path."""
    config = library.BertConfig(**TEXT, id2label={0: "poor", 1: "fair", 2: "good"})
    return [library.BertForSequenceClassification(config), tokenizer(library)]


@saved
def tiny_clip(library: Any) -> list[Any]:
    """Save a tiny CLIP model under a folder, and return its path."""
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


@saved
def tiny_whisper(library: Any) -> list[Any]:
    """Save a tiny Whisper model, which hears a few letters in anything, and return its path."""
    letters = ["<|endoftext|>", "<|startoftranscript|>", *string.ascii_lowercase]
    speller = library.WhisperTokenizer({letter: at for at, letter in enumerate(letters)}, [])
    tokens = {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0, "decoder_start_token_id": 1}
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    halves = {f"{half}_{k}": size for half in ("encoder", "decoder") for k, size in sizes.items()}
    config = library.WhisperConfig(
        **tokens, **halves, vocab_size=len(letters), d_model=16, init_std=0.5
    )
    model = library.WhisperForConditionalGeneration(config)
    model.generation_config = library.GenerationConfig(**tokens, max_length=6, suppress_tokens=[1])
    return [model, speller, library.WhisperFeatureExtractor()]
