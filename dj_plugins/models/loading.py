"""Loads a checkpoint's model with the transformers library."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dj_core import UsageError, describe_error
from dj_plugins import assets
from dj_plugins.models.checkpoints import Checkpoint
from dj_plugins.models.hub import SETTINGS_AND_VOCABULARIES

IMAGE_CLASSIFIER = "ForImageClassification"
TEXT_CLASSIFIER = "ForSequenceClassification"
CTC = "ForCTC"
MATCHER = "BlipForImageTextRetrieval"

_CLIP_VISION = "CLIPVisionModelWithProjection"
_ONLY_FOR_TRAINING = "masked_spec_embed"
_AESTHETICS_HEADS = ("predictor.", "layers.")
# The variant with ReLUs has them between its linear layers, which moves their numbers.
_RELU_VARIANT_WEIGHT = "layers.11.weight"


def is_aesthetics_predictor(checkpoint: Checkpoint) -> bool:
    """Whether the model is CLIP's image encoder with one of LAION's aesthetics heads."""
    on_clip = checkpoint.config.get("model_type") == "clip_vision_model"
    plain = checkpoint.architecture.startswith("CLIPVisionModel")
    return checkpoint.architecture.startswith("AestheticsPredictor") or (on_clip and not plain)


def is_whisper(checkpoint: Checkpoint) -> bool:
    return checkpoint.architecture == "WhisperForConditionalGeneration"


@contextmanager
def quiet() -> Iterator[None]:
    """Keep the library's progress bars and reports off the terminal."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def loading(checkpoint: Checkpoint, part: str) -> Iterator[None]:
    """Keep the transformers library quiet while it loads a part, and explain its errors."""
    try:
        with quiet():
            yield
    except UsageError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise UsageError(
                f"'{checkpoint.name}' needs its own code to be run; read that code in "
                f"{checkpoint.folder}, and set trust_remote_code: true to allow it"
            ) from error
        assets.refuse_pointers(
            path
            for pattern in SETTINGS_AND_VOCABULARIES
            for path in checkpoint.folder.glob(pattern)
        )
        cause = describe_error(error).strip().partition("\n")[0]
        raise UsageError(
            f"the {part} of '{checkpoint.name}' cannot be loaded ({cause}); "
            f"mend the files in {checkpoint.folder}, or choose another model"
        ) from error


def load_model(checkpoint: Checkpoint, trust_remote_code: bool, dtype: str) -> tuple[Any, bool]:
    """Return the model, and whether the checkpoint has weights for its pooler."""
    import torch
    import transformers

    options: dict[str, Any] = {"trust_remote_code": trust_remote_code}
    if is_aesthetics_predictor(checkpoint):
        options = {"config": transformers.CLIPVisionConfig.from_dict(dict(checkpoint.config))}
    # The library would take incomplete safetensors over complete weights of the older form.
    options["use_safetensors"] = checkpoint.weight_files()[0].suffix == ".safetensors"
    class_name = _class_name(checkpoint)
    model, report = getattr(transformers, class_name).from_pretrained(
        checkpoint.folder, dtype=getattr(torch, dtype), output_loading_info=True, **options
    )
    missing = sorted(key for key in report["missing_keys"] if not key.endswith(_ONLY_FOR_TRAINING))
    # An encoder can do without its pooler, but the head of a classifier reads it.
    needed = [key for key in missing if class_name != "AutoModel" or not key.startswith("pooler.")]
    if needed:
        raise UsageError(
            f"'{checkpoint.name}' has no weights for {needed[0]}, so its results would be random; "
            "choose a model that was trained for this task"
        )
    return model.eval(), not missing


def _class_name(checkpoint: Checkpoint) -> str:
    if is_aesthetics_predictor(checkpoint):
        return _CLIP_VISION
    if checkpoint.architecture in (MATCHER, _CLIP_VISION) or is_whisper(checkpoint):
        return checkpoint.architecture
    tasks = [
        task for task in (IMAGE_CLASSIFIER, TEXT_CLASSIFIER, CTC) if has_head(checkpoint, task)
    ]
    return f"AutoModel{tasks[0]}" if tasks else "AutoModel"


def has_head(checkpoint: Checkpoint, task: str) -> bool:
    # A model with code of its own may call its class anything, and maps it to the task.
    mapped = checkpoint.config.get("auto_map", {}).get(f"AutoModel{task}", "")
    return task in checkpoint.architecture or mapped.endswith(f".{checkpoint.architecture}")


def load_aesthetics_head(checkpoint: Checkpoint) -> Any:
    """Build the head from its weights alone, so that the checkpoint's code need not be trusted."""
    from torch import nn

    weights = _tensors(checkpoint, _AESTHETICS_HEADS)
    names = [key.removesuffix(".weight") for key in weights if key.endswith(".weight")]
    checkpoint.require(bool(names), "an aesthetics predictor")
    layers: list[Any] = []
    for name in sorted(names, key=lambda name: (len(name), name)):
        if layers and _RELU_VARIANT_WEIGHT in weights:
            layers.append(nn.ReLU())
        layers.append(nn.Linear(*weights[f"{name}.weight"].shape[::-1]))
        layers[-1].load_state_dict({part: weights[f"{name}.{part}"] for part in ("weight", "bias")})
    return nn.Sequential(*layers).eval()


def _tensors(checkpoint: Checkpoint, prefixes: tuple[str, ...]) -> dict[str, Any]:
    import torch
    from safetensors.torch import load_file

    found: dict[str, Any] = {}
    for file in checkpoint.weight_files():
        safe = file.suffix == ".safetensors"
        stored = load_file(file) if safe else torch.load(file, "cpu", weights_only=True)
        found |= {key: tensor for key, tensor in stored.items() if key.startswith(prefixes)}
    return found
