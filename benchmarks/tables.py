"""Times a filter and a mapper on wide pandas, Polars and Arrow tables, beside a trip through dicts.

python benchmarks/tables.py [ROWS]
"""

import sys
from collections.abc import Callable
from time import perf_counter, process_time
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from dj_core import Dataset, Pipeline

OPS = [{"text_length_filter": {"min_len": 60}}, "whitespace_normalization_mapper"]


def frame_of(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    lengths = enumerate(random.integers(1, 80, rows).tolist())
    texts = ["word " * length + ("end" if at % 10 else "") for at, length in lengths]
    return pd.DataFrame({"text": texts, **{f"n{at}": random.random(rows) for at in range(30)}})


def show(name: str, work: Callable[[], Any]) -> None:
    wall, cpu = perf_counter(), process_time()
    rows = len(work())
    wall, cpu = perf_counter() - wall, process_time() - cpu
    print(f"{name:<32}{rows:>10,} rows{wall:>8.2f} s{cpu:>8.2f} s of this process's CPU")


def main(rows: int) -> None:
    frame, pipeline = frame_of(rows), Pipeline(OPS)
    pipeline.process(frame.head(100))
    show(
        "pandas through dicts",
        lambda: pd.DataFrame(pipeline.process(frame.to_dict("records")).rows),
    )
    tables = {"pandas": frame, "Polars": pl.from_pandas(frame), "Arrow": pa.table(frame)}
    for name, table in tables.items():
        show(f"{name}, Pipeline.process", lambda table=table: pipeline.process(table).data)
        show(f"{name}, Dataset", lambda table=table: Dataset(table, np=2).process(OPS).data)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500_000)
