"""How large a piece and a batch should be."""

from dj_core.plan.passes.context import Profile

_LARGEST_PIECE = 4 << 20
_SMALLEST_PIECE = 4 << 10
_SMALLEST_SLOW_PIECE = 128
_PIECES_PER_WORKER = 8
_SECONDS_PER_PIECE = 5.0
_MEMORY_SHARE = 0.25
_UNLIMITED_ROWS = 10_000


def piece_bytes(
    input_bytes: int, workers: int, profile: Profile | None, row_bytes: float, slow: bool = False
) -> int:
    """Small enough to keep every worker busy and to lose little in a crash, and no smaller."""
    size = (
        min(_LARGEST_PIECE, input_bytes // (workers * _PIECES_PER_WORKER))
        if input_bytes
        else _LARGEST_PIECE
    )
    if profile is not None:
        seconds = sum(profile.seconds_per_row.values()) + sum(profile.inter_var_seconds.values())
        if seconds:
            size = min(size, int(_SECONDS_PER_PIECE / seconds * row_bytes))
    return max(size, _SMALLEST_SLOW_PIECE if slow else _SMALLEST_PIECE)


def batch_rows(profile: Profile | None, memory_per_worker: int) -> int | None:
    """A cap on the rows of a batch, where the probe found that they take much memory."""
    if profile is None or not profile.memory_per_row:
        return None
    rows = int(memory_per_worker * _MEMORY_SHARE / profile.memory_per_row)
    return max(rows, 1) if rows < _UNLIMITED_ROWS else None
