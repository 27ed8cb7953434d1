"""Small ops that exercise the engine as a third party's would."""

from collections import Counter

import numpy as np

from dj_core import (
    Bounds,
    Deduplicator,
    Filter,
    Grouper,
    InterVar,
    Mapper,
    PartDeduplicator,
    Reads,
    ReadsOptional,
    Selector,
    Shared,
    TextMapper,
    Writes,
)


class Tokens(InterVar[tuple[str, ...]]):
    """The text, cut at white space."""

    text_key: Reads[str] = "text"

    def compute(self, row):
        if "untokenisable" in row[self.text_key]:
            raise ValueError("cannot tokenise")
        return tuple(row[self.text_key].split())


class TokenLengths(InterVar[list[int]]):
    """Builds on another inter-var, in batch form."""

    text_key: Reads[str] = "text"
    tokens = Shared(Tokens)

    def compute_batch(self, batch):
        return [tuple(map(len, tokens)) for tokens in batch[self.tokens]]


class TokenCountFilter(Filter):
    """Row-wise, with its own verdict."""

    min_num: int = 1
    max_num: int | None = None
    tokens = Shared(Tokens)

    def compute_stats(self, row):
        return {"tokens": len(row[self.tokens])}

    def keep(self, stats):
        return self.in_range(stats["tokens"], self.min_num, self.max_num)


class LongestTokenFilter(Filter):
    """In batch form, with declared bounds."""

    max_len: int = 5
    lengths = Shared(TokenLengths)
    bounds = (Bounds("longest", high="max_len"),)

    def compute_stats_batch(self, batch):
        return {"longest": np.array([max(row, default=0) for row in batch[self.lengths]])}


class BytesFilter(Filter):
    """Reads the UTF-8 buffer."""

    text_key: Reads[str] = "text"
    min_len: int = 0
    bounds = (Bounds("bytes", "min_len"),)

    def compute_stats_batch(self, batch):
        texts = batch.texts(self.text_key)
        return {"bytes": texts.ends - texts.starts}


class QuotientFilter(Filter):
    """Fails, for its whole batch, on a zero."""

    field_key: Reads[str] = "n"
    min_value: float = 0
    bounds = (Bounds("quotient", "min_value"),)

    def compute_stats_batch(self, batch):
        return {"quotient": [12 / n for n in batch.values(self.field_key)]}


class FieldFilter(Filter):
    """Drops rows whose field has one value."""

    field_key: ReadsOptional[str] = "n"
    unwanted: int = 0

    def compute_stats(self, row):
        return {"field": row.get(self.field_key)}

    def keep(self, stats):
        return stats["field"] != self.unwanted


class ReplaceMapper(TextMapper):
    old: str
    new: str = ""

    def transform(self, text):
        return text.replace(self.old, self.new)


class CountMapper(Mapper):
    """Writes a field other than the text."""

    field_key: Writes[str] = "count"
    tokens = Shared(Tokens)

    def process(self, row):
        return {self.field_key: len(row[self.tokens])}


class SplitMapper(Mapper):
    """One row for each part; none for a text without any."""

    text_key: Reads[Writes[str]] = "text"
    separator: str = "|"

    def process(self, row):
        parts = row[self.text_key].split(self.separator)
        return [{self.text_key: part} for part in parts if part]


class OpaqueMapper(Mapper):
    """Declares no fields."""

    def process(self, row):
        return {"fields": len(row.to_dict())}


class TokenSetDeduplicator(Deduplicator):
    tokens = Shared(Tokens)

    def compute_keys(self, row):
        return " ".join(sorted(set(row[self.tokens])))


class CommonTokenDeduplicator(PartDeduplicator):
    text_key: Reads[Writes[str]] = "text"
    most: int = 2

    @property
    def max_rows(self):
        return self.most

    def compute_keys(self, row):
        return row[self.text_key].split()

    def remove_parts(self, row, marks):
        tokens = row[self.text_key].split()
        return {self.text_key: " ".join(t for at, t in enumerate(tokens) if at not in marks)}


class LongestSelector(Selector):
    text_key: Reads[str] = "text"
    top: int = 3
    repeat: int = 1

    def compute_key(self, row):
        return len(row[self.text_key])

    def select(self, keys):
        return sorted(range(len(keys)), key=lambda at: -keys[at])[: self.top] * self.repeat


class FieldGrouper(Grouper):
    field_key: ReadsOptional[str] = "n"

    def compute_key(self, row):
        return row.get(self.field_key)


HANDLES = Counter()


class Handle(InterVar[str]):
    """Stands for an open file, and counts how many are open."""

    text_key: Reads[str] = "text"

    def compute(self, row):
        HANDLES["open"] += 1
        HANDLES["most"] = max(HANDLES["most"], HANDLES["open"])
        return row[self.text_key]

    def close(self, value):
        HANDLES["open"] -= 1


class HandleFilter(Filter):
    unwanted: str = "x"
    handle = Shared(Handle)

    def compute_stats(self, row):
        if "fail" in row[self.handle]:
            raise OSError("cannot read")
        return {"wanted": self.unwanted not in row[self.handle]}

    def keep(self, stats):
        return stats["wanted"]
