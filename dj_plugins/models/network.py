"""A loaded model, which turns batches of pictures or texts into embeddings."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dj_plugins import assets
from dj_plugins.models.checkpoints import Checkpoint
from dj_plugins.models.devices import Dtype, Tensors, placed, stacked
from dj_plugins.models.loading import (
    is_aesthetics_predictor,
    load_aesthetics_head,
    load_model,
    loading,
)
from dj_plugins.models.precision import exact_inference

if TYPE_CHECKING:
    from PIL.Image import Image

Floats = NDArray[np.float32]
Tokens = dict[str, list[int]]

_NO_LENGTH_LIMIT = 1 << 20
_MODELS_KEPT = 16
_TOKENIZER_CONFIG = "tokenizer_config.json"
_log = logging.getLogger("dj")


@dataclass(frozen=True, eq=False)
class Embedding:
    """A model's output for one picture or text. Its arrays are read-only."""

    vector: Floats
    """The vector has length 1, so that a dot product is a cosine."""
    logits: Floats
    """The outputs of the model's head; empty if it has none."""

    def __post_init__(self) -> None:
        self.vector.flags.writeable = self.logits.flags.writeable = False


class Network:
    """Holds a model with its tokenizer and processors, and loads each of them on first use.

    A worker that only prepares inputs therefore never loads the weights.
    """

    def __init__(
        self, checkpoint: Checkpoint, trust_remote_code: bool, device: str, dtype: Dtype
    ) -> None:
        self.checkpoint = checkpoint
        """The files that it loads from."""
        self._trust, self._device, self._dtype = trust_remote_code, device, dtype

    @cached_property
    def model(self) -> Any:
        """The torch module, on its device."""
        checkpoint = self.checkpoint
        with loading(checkpoint, "model"):
            model, self._has_pooler = load_model(checkpoint, self._trust, self._dtype)
            head = load_aesthetics_head(checkpoint) if is_aesthetics_predictor(checkpoint) else None
            model = placed(model, checkpoint.name, self._device)
            self._head = None if head is None else head.to(model.device)
        return model

    @cached_property
    def feature_extractor(self) -> Any:
        """What turns samples of sound into the model's input."""
        from transformers import AutoFeatureExtractor

        with loading(self.checkpoint, "feature extractor"):
            return AutoFeatureExtractor.from_pretrained(
                self.checkpoint.folder, trust_remote_code=self._trust
            )

    @cached_property
    def image_processor(self) -> Any:
        """What turns a picture into the model's input."""
        from transformers import AutoImageProcessor

        # Its torchvision form resizes a little differently, and results must not depend on
        # whether that library happens to be installed.
        with loading(self.checkpoint, "image processor"):
            return AutoImageProcessor.from_pretrained(
                self.checkpoint.folder, backend="pil", trust_remote_code=self._trust
            )

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer."""
        # The engine has a worker on each core already.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        from transformers import AutoTokenizer

        with loading(self.checkpoint, "tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(
                self.checkpoint.folder, padding_side="right", trust_remote_code=self._trust
            )
            assets.check_vocabulary(tokenizer, self.checkpoint.folder)
        if not (self.checkpoint.folder / _TOKENIZER_CONFIG).is_file():
            _log.warning(
                "%s has no %s, so the tokenizer's defaults apply, such as whether it lowers case; "
                "add that file if the model was published with one",
                self.checkpoint.folder,
                _TOKENIZER_CONFIG,
            )
        return tokenizer

    @cached_property
    def logit_line(self) -> tuple[float, float]:
        """The scale and bias with which a model such as CLIP turns a cosine into a logit."""
        bias = getattr(self.model, "logit_bias", None)
        return self.model.logit_scale.exp().item(), 0.0 if bias is None else bias.item()

    def pixels(self, image: "Image") -> Tensors:
        """Return the model's input for one picture, as a batch of one."""
        return Tensors(self.image_processor(images=[image], return_tensors="pt"))

    def embed_pictures(self, pictures: Sequence[Tensors]) -> list[Embedding]:
        """Run the model on a batch of what `pixels` gave."""
        with exact_inference():
            inputs = self._stacked(pictures)
            if hasattr(self.model, "get_image_features"):
                return self._embeddings(self.model.get_image_features(**inputs).pooler_output)
            body, logits = self._forward(inputs)
            return self._embeddings(self._pooled_picture(body), logits)

    def tokens(self, texts: Sequence[str], most: int) -> list[Tokens]:
        """Return the model's input for each text, cut to `most` tokens and not yet padded."""
        if not texts:
            return []
        # SigLIP reads its last position, and was trained on texts padded to full length.
        fixed = str(self.checkpoint.config.get("model_type")).startswith("siglip")
        encoded = self.tokenizer(
            list(texts),
            padding="max_length" if fixed else False,
            truncation=True,
            max_length=most,
            return_attention_mask=not fixed,
        )
        return [dict(zip(encoded, one, strict=True)) for one in zip(*encoded.values(), strict=True)]

    def embed_texts(self, texts: Sequence[str]) -> list[Embedding]:
        """Tokenise texts and run the model on them, in this process."""
        return self.embed_tokens(self.tokens(texts, self.max_tokens))

    def embed_tokens(self, texts: Sequence[Tokens]) -> list[Embedding]:
        """Run the model on a batch of what `tokens` gave."""
        if len(texts) > 1 and not self._can_pad:
            return [embedding for text in texts for embedding in self.embed_tokens([text])]
        with exact_inference():
            inputs = self._padded(texts)
            if hasattr(self.model, "get_text_features"):
                inputs.pop("token_type_ids", None)
                return self._embeddings(self.model.get_text_features(**inputs).pooler_output)
            body, logits = self._forward(inputs)
            pooled = self._pooled_text(body[0].float(), inputs["attention_mask"])
            return self._embeddings(pooled, logits)

    def match(self, pairs: Sequence[tuple[Tensors, str]]) -> list[float]:
        """Return BLIP's probability that each text describes its picture."""
        pictures, texts = zip(*pairs, strict=True)
        with exact_inference():
            tokens = self._padded(self.tokens(texts, self.max_tokens))
            tokens.pop("token_type_ids", None)
            scores = self.model(**self._stacked(pictures), **tokens).itm_score
            return list(_finite(scores.float()).softmax(-1)[:, 1].tolist())

    def _stacked(self, pictures: Sequence[Tensors]) -> Tensors:
        return stacked(pictures, self.model.device, self._dtype)

    def _padded(self, texts: Sequence[Tokens]) -> Tensors:
        import torch

        lengths = [len(text["input_ids"]) for text in texts]
        if not all(lengths):
            raise ValueError("the text has no tokens for the model to read")
        tokenizer, padded = self.tokenizer, Tensors()
        fills = {"input_ids": tokenizer.pad_token_id, "token_type_ids": tokenizer.pad_token_type_id}
        for name in texts[0]:
            table = np.full((len(texts), max(lengths)), fills.get(name) or 0, np.int64)
            for line, text, length in zip(table, texts, lengths, strict=True):
                line[:length] = text[name]
            padded[name] = torch.from_numpy(table).to(self.model.device)
        return padded

    @cached_property
    def _can_pad(self) -> bool:
        # A classifier on a decoder finds its last token by the padding token in its configuration.
        configured = getattr(self.model.config, "pad_token_id", 0) is not None
        return self.tokenizer.pad_token is not None and configured

    @cached_property
    def max_tokens(self) -> int:
        """The most tokens that the model takes."""
        positions = getattr(self.model.config.get_text_config(), "max_position_embeddings", 0)
        # RoBERTa counts its positions from after the padding's.
        table = getattr(self.model.base_model, "embeddings", None)
        if positions and hasattr(table, "create_position_ids_from_input_ids"):
            positions -= self.model.config.pad_token_id + 1
        trained = self.checkpoint.settings("sentence_bert_config.json").get("max_seq_length")
        limits = (positions, trained, self.tokenizer.model_max_length, _NO_LENGTH_LIMIT)
        return int(min(limit for limit in limits if limit and limit > 0))

    def _forward(self, inputs: Tensors) -> tuple[Any, Any]:
        """Run the model once, and return the output of its encoder and its logits, if any."""
        bodies = []
        hook = self.model.base_model.register_forward_hook(lambda *call: bodies.append(call[-1]))
        try:
            output = self.model(**inputs)
        finally:
            hook.remove()
        logits = getattr(output, "logits", None)
        return output if logits is None or not bodies else bodies[-1], logits

    def _pooled_picture(self, body: Any) -> Any:
        for name in ("image_embeds", "pooler_output") if self._has_pooler else ():
            if (pooled := getattr(body, name, None)) is not None:
                return pooled.flatten(1)
        states = body[0]
        return states[:, 0] if states.ndim == 3 else _channel_means(states)

    def _pooled_text(self, states: Any, mask: Any) -> Any:
        if states.ndim == 2:
            return states
        if self._pooling == "cls":
            return states[:, 0]
        if self._pooling == "lasttoken":
            return states[range(len(states)), mask.sum(1) - 1]
        if self._pooling == "max":
            return states.masked_fill(mask[..., None] == 0, -np.inf).amax(1)
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    @cached_property
    def _pooling(self) -> str:
        """The pooling mode that a model of sentence-transformers asks for, or else "mean"."""
        asked = self.checkpoint.settings(self.checkpoint.pooling_file)
        flags = {"cls_token": "cls", "lasttoken": "lasttoken", "max_tokens": "max"}
        flagged = [mode for flag, mode in flags.items() if asked.get(f"pooling_mode_{flag}")]
        return str(asked.get("pooling_mode") or [*flagged, "mean"][0])

    def _embeddings(self, vectors: Any, logits: Any = None) -> list[Embedding]:
        from torch.nn.functional import normalize

        vectors = normalize(_finite(vectors.float()), dim=-1)
        if logits is None:
            logits = vectors[:, :0] if self._head is None else self._head(vectors)
        return list(map(Embedding, vectors.cpu().numpy(), _finite(logits.float()).cpu().numpy()))


def _finite(outputs: Any) -> Any:
    if not outputs.isfinite().all():
        raise ValueError("the model's output is not a number; with dtype float16, try bfloat16")
    return outputs


def _channel_means(maps: Any) -> Any:
    """Return the mean of each channel of a convolutional model's feature maps."""
    return maps.reshape(*maps.shape[:2], -1).mean(-1)


def network_of(
    checkpoint: Checkpoint, trust_remote_code: bool, device: str, dtype: Dtype = "float32"
) -> Network:
    """Return the model, which is loaded once in each process while its files stay the same."""
    return _cached(checkpoint, trust_remote_code, device, dtype, checkpoint.fingerprint())


@lru_cache(_MODELS_KEPT)
def _cached(
    checkpoint: Checkpoint, trust_remote_code: bool, device: str, dtype: Dtype, _files: str
) -> Network:
    return Network(checkpoint, trust_remote_code, device, dtype)
