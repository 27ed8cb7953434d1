"""The quick ways to write scratch files give what plain writing gives, and hide no error."""

import errno
import os

import numpy as np
import pytest

from dj_core.execution.output.flushing import BackgroundFlush
from dj_core.execution.scratch import TaskFiles


@pytest.mark.parametrize("most_at_once", [None, 0, 1001])
def test_many_buffers_are_appended_as_if_joined(tmp_path, monkeypatch, most_at_once):
    if most_at_once is not None:
        monkeypatch.setattr(os, "writev", lambda to, it: os.write(to, b"".join(it)[:most_at_once]))
    buffers = [b"", np.arange(5), *(memoryview(b"%d," % n) for n in range(2500))]
    files, joined = TaskFiles(tmp_path, "task"), b"".join(buffers)
    places = [files.append("rows", *buffers) for _ in range(2)]
    assert places == [("task.rows", 0), ("task.rows", len(joined))]
    assert (tmp_path / "task.rows").read_bytes() == 2 * joined


def test_a_flush_that_fails_in_the_background_is_raised(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EIO, "the disk has failed")

    monkeypatch.setattr(os, "fsync", fail)
    (path := tmp_path / "rows").touch()
    (flush := BackgroundFlush()).add(path, 1 << 30)
    with pytest.raises(OSError, match="the disk has failed"):
        flush.close()
