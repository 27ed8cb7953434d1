"""Filters that reach their verdicts in each of the ways that a pack's might."""

from pydantic import Field

from dj_core import Bounds, Filter, Reads
from dj_plugins.media.filters import MediaFilter


class FieldsAsStats(Filter):
    abstract = True

    field_keys: Reads[list[str]] = ["n"]
    min_value: float = 3
    max_value: float | None = None

    def compute_stats(self, row):
        return {name: row[name] for name in self.field_keys}


class DeclaredFilter(FieldsAsStats):
    bounds = (Bounds("n", "min_value", "max_value"),)


class OwnKeepFilter(FieldsAsStats):
    def keep(self, stats):
        return self.in_range(stats["n"], self.min_value, self.max_value)


class BatchKeepFilter(FieldsAsStats):
    def keep_batch(self, stats):
        return self.in_range(stats["n"], self.min_value, self.max_value)

    def compute_stats_batch(self, batch):
        return {"n": batch["n"].to_numpy()}


class ComparingFilter(FieldsAsStats):
    max_value: float = 15

    def keep(self, stats):
        return self.min_value <= stats["n"] <= self.max_value


class EnglishOnlyFilter(FieldsAsStats):
    """A range, and a condition that no bound changes."""

    field_keys: Reads[list[str]] = ["n", "lang"]

    def keep(self, stats):
        return stats["lang"] == "en" and self.in_range(stats["n"], self.min_value, self.max_value)


class EitherFilter(FieldsAsStats):
    field_keys: Reads[list[str]] = ["n", "score"]
    min_score: float = Field(0.8, ge=0, le=1)

    def keep(self, stats):
        high_score = self.in_range(stats["score"], self.min_score)
        return high_score or self.in_range(stats["n"], self.min_value, self.max_value)


class BothFilter(EitherFilter):
    def keep(self, stats):
        return self.in_range(stats["score"], self.min_score) and self.in_range(
            stats["n"], self.min_value, self.max_value
        )


class MajorityFilter(FieldsAsStats):
    field_keys: Reads[list[str]] = ["widths"]

    def keep(self, stats):
        passed = [self.in_range(w, self.min_value, self.max_value) for w in stats["widths"]]
        return 2 * sum(passed) >= len(passed)


class AnyWidthFilter(MajorityFilter):
    def keep(self, stats):
        return any(self.in_range(w, self.min_value, self.max_value) for w in stats["widths"])


class BoxesFilter(MediaFilter, FieldsAsStats):
    """Two lists, whose entries must pass in pairs."""

    field_keys: Reads[list[str]] = ["widths", "heights"]
    min_height: int = 2
    bounds = (Bounds("widths", "min_value", "max_value"), Bounds("heights", "min_height"))


class StrictFilter(FieldsAsStats):
    """Its ends are open although its parameters say that they are closed."""

    min_value: float = 2.5

    def keep(self, stats):
        return stats["n"] > self.min_value


class TwofoldFilter(FieldsAsStats):
    """Its bound also counts outside `in_range`."""

    min_value: float = 0

    def keep(self, stats):
        return self.in_range(stats["n"], self.min_value) and stats["n"] >= 2 * self.min_value


class TwoStatsFilter(Filter):
    text_key: Reads[str] = "text"
    max_symbol_word_ratio: float = 0.1

    bounds = (
        Bounds("hash_word_ratio", high="max_symbol_word_ratio"),
        Bounds("ellipsis_word_ratio", high="max_symbol_word_ratio"),
    )

    def compute_stats(self, row):
        text = row[self.text_key]
        marks = {"hash_word_ratio": "#", "ellipsis_word_ratio": "..."}
        return {stat: text.count(mark) / len(text.split()) for stat, mark in marks.items()}
