"""Turns speech into text, with Whisper or with a CTC model such as wav2vec 2.0."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from dj_core import Mapped, Mapper, Row, Shared, UsageError, Writes, did_you_mean
from dj_plugins.audio import LoadedAudio, UsesAudios
from dj_plugins.media import Params
from dj_plugins.models.devices import Tensors
from dj_plugins.models.loading import CTC, is_whisper, quiet
from dj_plugins.models.network import Floats
from dj_plugins.models.passes import ModelParams, SourcePass
from dj_plugins.models.precision import exact_inference

WHISPER = "openai/whisper-base"

# Whisper hears this much at once.
_WINDOW_SECONDS = 30
_SEARCHED_SECONDS = 8
_PAUSE_SECONDS = 0.2
# No word is shorter, and the convolutions of a CTC model need some samples.
_SHORTEST_SECONDS = 0.05
# Whisper makes up words for silence. This is about -66 dB, below any usable recording.
_SILENT_PEAK = 0.0005


class Window(NamedTuple):
    features: Tensors
    samples: int


def windows(blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
    """Join blocks of samples into windows of up to 30 seconds, each ending at a quiet moment."""
    most, held = _WINDOW_SECONDS * rate, np.empty(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > most:
            start, pause = most - _SEARCHED_SECONDS * rate, int(_PAUSE_SECONDS * rate)
            energy = np.cumsum(np.square(held[start:most], dtype=np.float64))
            cut = start + int(np.argmin(energy[pause:] - energy[:-pause])) + pause // 2
            yield held[:cut]
            held = held[cut:]
    if len(held):
        yield held


class SpeechParams(Params):
    hf_model: str = Field(
        default=WHISPER,
        description="A Whisper or CTC model, as a Hugging Face repository or a folder.",
    )
    language: str | None = Field(
        default=None,
        description="The language spoken, such as `de` or `german`. Whisper detects it by default.",
    )
    model_batch_size: int = Field(
        default=8, gt=0, description="The most windows of 30 seconds in one pass of the model."
    )


class AudioTranscripts(SpeechParams, UsesAudios, SourcePass[tuple[str, ...]]):
    """What the model `hf_model` hears in each of a row's recordings, however long they are."""

    def preflight(self) -> None:
        suits = self._is_whisper or self.checkpoint.architecture.endswith(CTC)
        self.checkpoint.require(suits, "a Whisper model or one with a CTC head")
        _ = self._generation

    def setup(self) -> None:
        _ = self.network.feature_extractor

    def setup_device(self) -> None:
        _ = self.model, self.network.tokenizer

    def sources(self, row: Row) -> Sequence[LoadedAudio]:
        return row[self.audios]

    def input_shape(self, one_input: Window) -> Any:
        # Padding would change what a CTC model hears. Whisper's inputs all have one shape.
        return super().input_shape(one_input.features)

    def input_length(self, one_input: Window) -> int:
        # A batch takes as many steps as its longest transcript.
        return one_input.samples

    def forward(self, inputs: Sequence[Window]) -> list[str]:
        tokenizer = self.network.tokenizer
        with exact_inference(), quiet():
            features = self.stacked([window.features for window in inputs])
            if self._is_whisper:
                tokens = self.model.generate(**features, **self._generation)
                return list(tokenizer.batch_decode(tokens, skip_special_tokens=True))
            texts = tokenizer.batch_decode(self.model(**features).logits.argmax(-1))
        return [f" {text}" if text else "" for text in texts]

    def collect(self, row: Row, results: list[str]) -> tuple[str, ...]:
        # A window's text starts with a space if its language is written with them.
        return tuple("".join(one).strip() for one in self.by_source(results))

    def inputs(self, source: LoadedAudio, row: Row) -> Iterator[Window]:
        extractor = self.network.feature_extractor
        rate = extractor.sampling_rate
        for samples in windows(source.blocks(rate, _WINDOW_SECONDS), rate):
            if not np.isfinite(peak := np.abs(samples).max()):
                raise source.error("has samples that are not numbers; replace the file")
            if len(samples) >= _SHORTEST_SECONDS * rate and peak > _SILENT_PEAK:
                features = extractor(samples, sampling_rate=rate, return_tensors="pt")
                yield Window(Tensors(features), len(samples))

    @cached_property
    def _is_whisper(self) -> bool:
        return is_whisper(self.checkpoint)

    @cached_property
    def _generation(self) -> dict[str, str]:
        """The arguments that make Whisper transcribe, and not translate, in the right language."""
        known = self.checkpoint.settings("generation_config.json")
        tokens = known.get("lang_to_id", {}) if known.get("is_multilingual", True) else {}
        if self.language is None:
            return {"task": "transcribe"} if tokens else {}
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        code = TO_LANGUAGE_CODE.get(self.language.lower(), self.language.lower())
        if not tokens and self._is_whisper and code == "en":
            return {}
        if not tokens:
            raise UsageError(f"'{self.hf_model}' has no choice of languages; remove language")
        if f"<|{code}|>" not in tokens:
            hint = did_you_mean(code, TO_LANGUAGE_CODE) or " Give a code such as `en` or `de`."
            raise UsageError(
                f"'{self.hf_model}' does not know the language '{self.language}'.{hint}"
            )
        return {"task": "transcribe", "language": code}


class AudioTranscriptMapper(SpeechParams, UsesAudios, ModelParams, Mapper):
    """Write what is said in a row's recordings to `output_key`.

    A list of recordings gives a list of texts, and a single recording gives one text. A long one
    is cut at pauses into windows of up to 30 seconds. Silence gives an empty text.
    """

    output_key: Writes[str] = Field(
        default="transcript", min_length=1, description="The field that gets the transcript."
    )

    transcripts = Shared(AudioTranscripts)

    def process(self, row: Row) -> Mapped:
        texts = row[self.transcripts]
        if isinstance(row.get(self.audio_key), list | tuple):
            return {self.output_key: list(texts)}
        return {self.output_key: texts[0] if texts else None}
