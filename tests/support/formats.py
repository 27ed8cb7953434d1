"""Reads files as a run does, without starting one, and runs recipes in this process."""

import json
import pickle
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pytest

from dj_core import Registry, Settings, load_recipe, run
from dj_core.io.inputs import Inputs
from tests.support.files import read_jsonl

registry = cache(Registry)
SHOUT = {"python_lambda_mapper": {"lambda_str": "lambda row: {**row, 'text': row['text'] + '!'}"}}
DROP_ALL = {"text_length_filter": {"min_len": 10**9}}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@dataclass
class Read:
    rows: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    errors: dict = field(default_factory=dict)
    """By line."""
    files: list = field(default_factory=list)
    truncated: bool = False


def read(path="", piece_bytes=1 << 20, **settings):
    """Each piece and its records are pickled, as on their way to and from a worker."""
    found, first, end = Read(), 0, 0
    with closing(Inputs(Settings(dataset_path=path, **settings), registry())) as inputs:
        for piece in inputs.pieces(piece_bytes):
            chunk = pickle.loads(pickle.dumps(piece)).read(["text"])
            first = end if piece.continues else 0
            end = first + chunk.span
            texts, records = chunk.records.column("text"), pickle.loads(pickle.dumps(chunk.records))
            rows = [records.to_dict(row) for row in range(len(records))]
            assert all(
                row["text"] == text
                for row, text in zip(rows, texts, strict=True)
                if isinstance(row.get("text"), str)
            )
            found.rows += rows
            found.lines += (chunk.lines + first).tolist()
            found.files += [piece.file] * len(rows)
            found.errors.update({first + bad.line: bad.error for bad in chunk.bad})
            found.truncated |= chunk.truncated
    return found


def saved(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def convert(source, target, *ops, **settings):
    recipe = {"dataset_path": source, "export_path": target, "np": 1, "process": list(ops)}
    return run(load_recipe({**recipe, **settings}, {}, registry()))


def errors_of(report):
    return read_jsonl(Path(report.work_dir, "errors.jsonl"))


def digit_for_digit(data):
    """JSON lines as values that are equal only if each number has the same digits."""
    return [
        json.loads(line, parse_float=lambda text: ("float", text), parse_int=lambda t: ("int", t))
        for line in data.splitlines()
    ]
