"""Parameters for `dj pack check`: tiny models, so that the checks need no download."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from dj_core import Example
from dj_plugins.media import picture, write_image
from dj_plugins.models import tiny


def _on(name: str, parameter: str, save: Callable[[Path], str], **params: Any) -> Example:
    return Example(name, lambda folder: {parameter: save(folder), **params})


def _pairs(folder: Path) -> list[dict[str, Any]]:
    first, second = (write_image(folder / f"{seed}.png", picture(seed=seed)) for seed in (0, 1))
    return [{"images": [first, other]} for other in (first, second)]


EXAMPLES = [
    _on("audio_transcripts", "hf_model", tiny.tiny_whisper),
    _on("audio_transcript_mapper", "hf_model", tiny.tiny_whisper),
    _on("image_embedding_mapper", "hf_model", tiny.tiny_image_classifier),
    _on("text_embedding_mapper", "hf_model", tiny.tiny_text_classifier),
    _on("video_embedding_mapper", "hf_model", tiny.tiny_image_classifier),
    _on("caption_embeddings", "hf_model", tiny.tiny_clip),
    _on("frame_embeddings", "hf_model", tiny.tiny_image_classifier),
    _on("image_embeddings", "hf_model", tiny.tiny_image_classifier),
    _on("image_text_matches", "hf_model", tiny.blip),
    _on("text_embeddings", "hf_model", tiny.tiny_text_classifier),
    _on("image_aesthetics_filter", "hf_scorer_model", tiny.scorer),
    _on("image_classifier_filter", "hf_model", tiny.tiny_image_classifier, label="plain"),
    _on("image_nsfw_filter", "hf_nsfw_model", tiny.tiny_image_classifier),
    replace(_on("image_pair_similarity_filter", "hf_clip", tiny.tiny_clip), rows=_pairs),
    _on("image_text_matching_filter", "hf_blip", tiny.blip),
    _on("image_text_similarity_filter", "hf_clip", tiny.tiny_clip),
    _on("image_watermark_filter", "hf_watermark_model", tiny.tiny_image_classifier),
    _on("text_classifier_filter", "hf_model", tiny.tiny_text_classifier, label="good"),
    _on(
        "text_pair_similarity_filter", "hf_clip", tiny.tiny_text_classifier, text_key_second="title"
    ),
    _on("video_aesthetics_filter", "hf_scorer_model", tiny.scorer),
    _on("video_classifier_filter", "hf_model", tiny.tiny_image_classifier, label="plain"),
    _on("video_frames_text_similarity_filter", "hf_clip", tiny.tiny_clip),
    _on("video_nsfw_filter", "hf_nsfw_model", tiny.tiny_image_classifier),
    _on("video_watermark_filter", "hf_watermark_model", tiny.tiny_image_classifier),
]
