"""Cleans up after a Ray that a run started, however the run ends.

Ray's agents would outlive a killed driver by a minute or more, and its folder for ever.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def janitor(folder: Path) -> Iterator[Callable[[], None]]:
    """Yields a function that hands over the processes started since, and all that they start."""
    command, quiet = [sys.executable, "-m", __name__, str(folder)], subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, start_new_session=True, text=True
    ) as process:
        daemons: set[psutil.Process] = set()
        others = set(psutil.Process().children())

        def hand_over() -> None:
            # Later children are the program's own.
            daemons.update(() if daemons else set(psutil.Process().children()) - others)
            for daemon in daemons:
                with suppress(psutil.Error, BrokenPipeError):
                    for member in (daemon, *daemon.children(recursive=True)):
                        print(member.pid, file=process.stdin, flush=True)

        yield hand_over


def _serve(folder: str) -> None:
    # A `Process` knows when its process began, so it never signals a later one with that id.
    watched = []
    for line in sys.stdin:
        with suppress(psutil.Error):
            watched.append(psutil.Process(int(line)))
    for process in watched:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
