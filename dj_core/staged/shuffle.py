"""Plans how rows move when a selector sorts or a grouper merges: each frame is read once."""

from collections.abc import Sequence

import numpy as np

from dj_core.contracts.columns import Indices
from dj_core.job.deciding import Ruling
from dj_core.staged.tasks import Gather, TaskResult


class Shuffle:
    """Cuts the output order into batches of about the size of the spooled frames."""

    def __init__(self, ruling: Ruling, sizes: Sequence[int]) -> None:
        order = ruling.order
        assert order is not None
        bounds = np.cumsum([0, *sizes])
        groups = np.ones(len(order), np.int64) if ruling.group_sizes is None else ruling.group_sizes
        ends = np.cumsum(groups)
        target = max(1, int(bounds[-1]) // max(1, len(sizes)))
        cuts = np.flatnonzero(np.diff((ends - 1) // target)) + 1
        self.shares: list[dict[int, Indices]] = [{} for _ in sizes]
        """For each frame, its rows for each batch."""
        self.batches: list[tuple[list[int], Indices, Indices | None]] = []
        if not len(order):
            return
        batches = zip(np.split(order, ends[cuts - 1]), np.split(groups, cuts), strict=True)
        for batch, (rows, group_sizes) in enumerate(batches):
            distinct, positions = np.unique(rows, return_inverse=True)
            frames, starts = np.unique(
                np.searchsorted(bounds, distinct, "right") - 1, return_index=True
            )
            for frame, share in zip(frames.tolist(), np.split(distinct, starts[1:]), strict=True):
                self.shares[frame][batch] = share - bounds[frame]
            merged = None if ruling.group_sizes is None else group_sizes
            self.batches.append((frames.tolist(), positions, merged))

    def gathers(self, scattered: Sequence[TaskResult]) -> list[Gather]:
        return [
            Gather([(scattered[f].name, scattered[f].offsets[batch]) for f in frames], order, sizes)
            for batch, (frames, order, sizes) in enumerate(self.batches)
        ]
