"""The source of a pack in which each op has one fault. The tests copy it into a folder."""

import os
import socket
import threading
import time
from typing import ClassVar

import numpy as np
from pydantic import SecretStr

from dj_core import (
    Bounds,
    Deduplicator,
    DeviceInterVar,
    Filter,
    InterVar,
    Keys,
    Mapper,
    Reads,
    ReadsOptional,
    Selector,
    Shared,
    TextMapper,
    Writes,
)
from dj_plugins.text import Lines, Words


class _Counting(Filter):
    text_key: Reads[str] = "text"

    def compute_stats(self, row):
        return {"count": self.count(row)}

    def keep(self, stats):
        return True


class Pieces(InterVar[list[str]]):
    text_key: Reads[str] = "text"

    def compute(self, row):
        return row[self.text_key].split()


class AlwaysFails(_Counting):
    def count(self, row):
        return 1 / 0


class Unexportable(_Counting):
    def count(self, row):
        return object()


class ForgetsToReturn(TextMapper):
    def transform(self, text):
        text.strip()


class MisspellsItsStat(Filter):
    text_key: Reads[str] = "text"
    max_len: int = 5

    bounds = (Bounds("lenn", high="max_len"),)

    def compute_stats(self, row):
        return {"len": len(row[self.text_key])}


class GivesNoVerdict(MisspellsItsStat):
    def keep(self, stats):
        self.in_range(stats["len"], None, self.max_len)


class Halved(DeviceInterVar[tuple]):
    text_key: Reads[str] = "text"

    def prepare(self, row):
        yield np.array([len(row[self.text_key])], float)

    def forward(self, inputs):
        return [float(np.divide(one, 2, out=one)[0]) for one in inputs]


class NeedsParameter(_Counting):
    limit: int


class Peeks(_Counting):
    def count(self, row):
        return len(row.get("tags", ()))


class CopiesTheRow(_Counting):
    def count(self, row):
        return len(row.to_dict())


class Scribbles(Mapper):
    text_key: Reads[Writes[str]] = "text"

    def process(self, row):
        return {self.text_key: row[self.text_key], "extra": 1}


class Borrows(_Counting):
    def count(self, row):
        return len(row[Words()])


class SortsTags(_Counting):
    tags_key: ReadsOptional[str] = "labels"

    def count(self, row):
        if isinstance(labels := row.get(self.tags_key), list):
            labels.reverse()
        return 0


class SortsShared(_Counting):
    pieces = Shared(Pieces)

    def count(self, row):
        row[self.pieces].sort()
        return 0


class OverwritesColumn(_Counting):
    lines = Shared(Lines)

    def compute_stats_batch(self, batch):
        counts = batch[self.lines].counts
        counts += 1
        return {"count": counts}


class Lazy(InterVar[object]):
    text_key: Reads[str] = "text"

    def compute(self, row):
        return iter(row[self.text_key].split())


class ExhaustsShared(Mapper):
    text_key: Reads[str] = "text"
    count_key: Writes[str] = "count"
    lazy = Shared(Lazy)

    def process(self, row):
        return {self.count_key: sum(1 for _ in row[self.lazy])}


class CountsBytesInBatches(_Counting):
    def compute_stats(self, row):
        return {"count": len(row[self.text_key])}

    def compute_stats_batch(self, batch):
        texts = batch.texts(self.text_key)
        return {"count": texts.ends - texts.starts}


class GuardsTooMuch(TextMapper):
    def transform(self, text):
        return text.strip()

    def may_change(self, batch):
        return np.array([text.endswith("!") for text in batch.values(self.text_key)], bool)


class Normalises(_Counting):
    def compute_stats_batch(self, batch):
        lengths = [len(text) for text in batch.texts(self.text_key).to_list()]
        return {"share": [length / max(*lengths, 1) for length in lengths]}


class Jitters(InterVar[object]):
    text_key: Reads[str] = "text"
    noise: float = 0

    def compute_batch(self, batch):
        value = 1 + len(batch) * self.noise
        return [(value, np.array([value]))] * len(batch)


class Remembers(_Counting):
    seen: ClassVar[set[str]] = set()

    def setup(self):
        self.seen.clear()

    def count(self, row):
        known = row[self.text_key] in self.seen
        self.seen.add(row[self.text_key])
        return int(known)


class KeysByPosition(Deduplicator):
    text_key: Reads[str] = "text"

    def compute_keys_batch(self, batch):
        return Keys.of(list(range(len(batch))))


class NeedsRows(Selector):
    text_key: Reads[str] = "text"

    def compute_key(self, row):
        return len(row[self.text_key])

    def select(self, keys):
        return [keys.index(max(keys))]


class HoldsLock(_Counting):
    lock: object

    def count(self, row):
        return 0


class Opened(InterVar[object]):
    text_key: Reads[str] = "text"

    def compute(self, row):
        return open(os.devnull)


class ClosesOnlyOnSuccess(_Counting):
    def count(self, row):
        file = open(os.devnull)  # noqa: SIM115
        count = 1 // len(row[self.text_key])
        file.close()
        return count


class Dozes(Mapper):
    async def process(self, row):
        time.sleep(0.001)
        return {}


class ConnectsAndWaits(Mapper):
    async def process(self, row):
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
        return {}


class IgnoresNoParameter(_Counting):
    cache_ignores = ("timeuot",)
    timeout: float = 1

    def count(self, row):
        return 0


class BuysALock(InterVar[object]):
    costly = True
    text_key: Reads[str] = "text"

    def compute(self, row):
        return threading.Lock()


class CopiesItsKey(Mapper):
    output_key: Writes[str] = "signed"
    login: SecretStr = SecretStr("hush-hush-1")

    def process(self, row):
        return {self.output_key: self.login.get_secret_value()}


class ShowsItsKey(Pieces):
    api_key: str = "hush-hush-2"

    @property
    def label(self):
        return self.api_key
