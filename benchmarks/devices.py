"""How busy a device is kept when decoding costs twice its time. It needs no GPU.

    python benchmarks/devices.py

The model sleeps, as a process does while its GPU works. Its inputs are as large as a ViT's.
"""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from timing import write_texts

from dj_core import DeviceInterVar, Filter, Reads, Row, Shared, Stats, run

ROWS = 3000
DEVICE_SECONDS = 0.004


class Sleeper(DeviceInterVar[tuple[float, ...]]):
    text_key: Reads[str] = "text"
    burns_cpu: bool

    def prepare(self, row: Row) -> Iterator[np.ndarray]:
        until = time.thread_time() + 2 * DEVICE_SECONDS
        while self.burns_cpu and time.thread_time() < until:
            pass
        time.sleep(0 if self.burns_cpu else 2 * DEVICE_SECONDS)
        yield np.ones((3, 224, 224), np.float32)

    def forward(self, inputs: Sequence[np.ndarray]) -> list[float]:
        time.sleep(DEVICE_SECONDS * len(inputs))
        return [float(pixels[0, 0, 0]) for pixels in inputs]


class SleepingFilter(Filter):
    burns_cpu: bool

    scores = Shared(Sleeper)

    def compute_stats(self, row: Row) -> Stats:
        return {"score": row[self.scores][0]}

    def keep(self, stats: Stats) -> bool:
        return bool(stats["score"])


def main() -> None:
    print("| Decoding | Workers | Device workers | Rows a second | Busy in all | Once started |")
    print("| --- | --- | --- | --- | --- | --- |")
    for burns_cpu, workers, devices in ((True, 1, 0), (True, 4, 1), (False, 4, 1)):
        with tempfile.TemporaryDirectory() as folder:
            rows = ROWS if devices else ROWS // 5
            source = write_texts(Path(folder, "in.jsonl"), map(str, range(rows)))
            recipe = {"np": workers, "device_workers": devices}
            report = run(
                {**recipe, "process": [SleepingFilter(burns_cpu=burns_cpu)]},
                dataset_path=source,
                export_path=Path(folder, "res.jsonl"),
            )
        (stage,) = report.resources["stages"]
        rate = report.rows_out / stage["seconds"]
        decoding = "Uses a core" if burns_cpu else "Sleeps"
        shown = (decoding, stage["workers"], devices, f"{rate:.0f}", f"{rate * DEVICE_SECONDS:.0%}")
        once_started = f"{stage['device_busy']:.0%}" if devices else ""
        print("|", " | ".join(map(str, (*shown, once_started))), "|")


if __name__ == "__main__":
    main()
