"""JSONL files and the `dj` command, for tests."""

import json
import subprocess
import sys
from pathlib import Path

DJ = [sys.executable, "-m", "dj_core"]


def write_jsonl(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    Path(path).write_text("".join(lines), "utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def dj(*arguments, **options):
    """Run the command in a process of its own."""
    command = [*DJ, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)
