"""One interface for rows, wherever they are."""

from collections.abc import Iterable, Mapping
from typing import Any

from dj_core.api.pipeline import OpLike, Pipeline, Result


class Dataset:
    """Rows in memory."""

    def __init__(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self.rows = rows

    def process(self, ops: Iterable[OpLike], **settings: Any) -> Result:
        return Pipeline(ops, **settings).process(self.rows)
