"""A filter on the score of any fastText classifier."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field
from xxhash import xxh3_64_hexdigest

from dj_core import Filter, Reads, Row, Stats, UsageError
from dj_plugins import assets
from dj_plugins.assets import ModelDir

_LABEL_PREFIX = "__label__"
_LABELS_TO_LIST = 12


def _read_model(path: str) -> Any:
    import fasttext

    return fasttext.load_model(path)


def _scores(model: Any, line: str, threshold: float = 0.0) -> dict[str, float]:
    labels, scores = model.predict(line, k=-1, threshold=threshold)
    return dict(zip(labels, scores, strict=True))


class FastTextClassifierFilter(Filter):
    """Keep rows by the probability that any fastText classifier gives to one of its labels.

    The model reads one line, so the text is stripped and its line breaks are replaced.
    """

    entry_name = "fasttext_classifier_filter"

    text_key: Reads[str] = "text"
    model: str = Field(
        min_length=1,
        description="The classifier: a file, an `http(s)` URL, or `hf://OWNER/NAME/FILE` on "
        "Hugging Face. A file that is not in the working directory is looked for in the model "
        "folders.",
    )
    label: str | int = Field(
        description="The label whose probability is the stat, with or without its `__label__`."
    )
    min_score: float | None = Field(
        default=0.5, description="The lowest probability to keep, from 0 to 1. Null sets no bound."
    )
    max_score: float | None = Field(
        default=None,
        description="The highest probability to keep, from 0 to 1. Null sets no bound.",
    )
    stat_key: str = Field(
        default="fasttext_score",
        min_length=1,
        description="The name of the stat. Change it when a recipe has several classifiers.",
    )
    newline_replacement: str = Field(
        default=" ",
        pattern="^[^\n]*$",
        description="The text that the model reads in place of each line break.",
    )
    lowercase: bool = Field(
        default=False,
        description="Whether the model reads the text in lower case, for one that was trained so.",
    )
    model_dir: ModelDir = None

    cost = 100.0

    @cached_property
    def _path(self) -> Path:
        assets.require("fasttext")
        if assets.is_hub(self.model):
            folder, _, name = self.model.rpartition("/")
            if folder.count("/") < 3:
                raise UsageError(f"'{self.model}' names no file; write hf://OWNER/NAME/FILE")
            return assets.from_hub_folder(folder, [name])
        folders, name = assets.search_path(self.model_dir), os.path.expanduser(self.model)
        if is_url := self.model.startswith(("http://", "https://")):
            # Many models are published as model.bin.
            digest = xxh3_64_hexdigest(self.model.encode())
            name = f"{digest}-{Path(urlsplit(self.model).path).name}"
        for path in (folder / name for folder in [Path.cwd(), *folders]):
            if path.is_file():
                return path
        if is_url:
            return assets.download(folders[0] / name, [self.model])
        raise UsageError(f"the model '{self.model}' is no file; give its path or its URL")

    @cached_property
    def _classifier(self) -> tuple[Any, str]:
        """The model, and its own name for the label."""
        model = assets.load_once(_read_model, self._path)
        try:
            # A negative threshold keeps the labels that a hierarchical softmax would leave out.
            labels = list(_scores(model, "", threshold=-1.0))
        except ValueError as error:
            raise UsageError(f"{self._path} is no classifier ({error})") from None
        for name in (f"{_LABEL_PREFIX}{self.label}", str(self.label)):
            if name in labels:
                return model, name
        names = sorted(label.removeprefix(_LABEL_PREFIX) for label in labels)
        listed = ", ".join(names[:_LABELS_TO_LIST]) + ", ..." * (len(names) > _LABELS_TO_LIST)
        raise UsageError(f"{self._path} has no label '{self.label}'; choose one of {listed}")

    def preflight(self) -> None:
        # Workers that are forked later share the model's memory.
        _ = self._classifier

    def setup(self) -> None:
        _ = self._classifier

    def fingerprint(self) -> str:
        return assets.describe_files([self._path])

    def compute_stats(self, row: Row) -> Stats:
        model, label = self._classifier
        line = self.newline_replacement.join(row[self.text_key].strip().splitlines())
        scores = _scores(model, line.lower() if self.lowercase else line)
        # fastText adds 0.00001 to each probability, which can take it past 1.
        return {self.stat_key: min(float(scores.get(label, 0.0)), 1.0)}

    def keep(self, stats: Stats) -> bool:
        return bool(self.in_range(stats[self.stat_key], self.min_score, self.max_score))
