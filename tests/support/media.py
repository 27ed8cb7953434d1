"""Running media ops, and plain ways to read what they read."""

import av

from dj_core import Pipeline


def process(ops, rows, **settings):
    return Pipeline(ops, **settings).process(rows)


def stat_of(op, params, rows, **settings):
    """The op's only stat for each row, whether or not the row passes."""
    result = Pipeline([{op: params}], **settings).process(rows, survey=True)
    assert result.errors == []
    return [value for stats in result.stats for (value,) in [stats.values()]]


def decoded(path):
    """Every frame of a video as (seconds, is a key frame, RGB), without any seeking."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        start = frames[0].time or 0
        return [((f.time or 0) - start, f.key_frame, f.to_ndarray(format="rgb24")) for f in frames]
