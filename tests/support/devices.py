"""A model that needs no GPU and no library, with inputs on which it fails in each way."""

import os
import time
from pathlib import Path

import numpy as np

from dj_core import DeviceInterVar, DjError, Mapper, Reads, Shared


class WordSums(DeviceInterVar):
    """For each word, the sum of its bytes, and the process that added them up."""

    text_key: Reads[str] = "text"

    def prepare(self, row):
        for word in row[self.text_key].split():
            if word == "undecodable":
                raise ValueError("it cannot be decoded")
            yield np.frombuffer(word.encode(), np.uint8)

    def setup_device(self):
        if Path("fatal-load").exists():
            os._exit(1)
        Path(f"loaded-{os.getpid()}").touch(exist_ok=False)
        return {"offset": 1000}

    def forward(self, inputs):
        words = {one.tobytes().decode() for one in inputs}
        if "deadly" in words or ("unlucky" in words and not Path("died-once").exists()):
            Path("died-once").touch()
            os._exit(1)
        if "endless" in words:
            time.sleep(600)
        for word, error in {
            "wrong": KeyError("no such token"),
            "asserting": RuntimeError("CUDA error: device-side assert triggered"),
            "stopping": DjError("the licence has run out"),
        }.items():
            if word in words:
                raise error
        return [(int(one.sum()), os.getpid()) for one in inputs]

    def input_length(self, one_input):
        return len(one_input)


class SumMapper(Mapper):
    model_batch_size: int = 8

    sums = Shared(WordSums)

    def process(self, row):
        offset = self.sums.model_info["offset"]
        return {
            "sums": [total + offset for total, _ in row[self.sums]],
            "devices": sorted({device for _, device in row[self.sums]}),
            "worker": os.getpid(),
        }


def texts(count=120):
    return [" ".join("w" * (1 + (n * k) % 9) + str(n) for k in range(n % 7)) for n in range(count)]


def plain_sums(text):
    return [sum(word.encode()) + 1000 for word in text.split()]


def assert_feeds_device_workers(executor, **settings):
    from dj_core import Pipeline
    from tests.support.files import read_jsonl, write_jsonl

    write_jsonl(Path("words.jsonl"), [{"text": text} for text in texts()])
    pipeline = Pipeline([SumMapper()], executor_type=executor, np=2, **settings)
    (stage,) = pipeline.run("words.jsonl", "res.jsonl").resources["stages"]
    rows = read_jsonl("res.jsonl")
    assert [row["sums"] for row in rows] == list(map(plain_sums, texts()))
    (device,) = {device for row in rows for device in row["devices"]}
    assert device not in {row["worker"] for row in rows}
    assert [path.name for path in Path().glob("loaded-*")] == [f"loaded-{device}"]
    assert (stage["workers"], stage["device_workers"]) == (2, 1)
    assert stage["device_inputs"] == sum(len(row["sums"]) for row in rows)
    assert 0 < stage["device_busy"] <= 1
    return device
