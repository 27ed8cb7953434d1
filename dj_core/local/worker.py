"""A worker process: serves requests from the parent until told to stop."""

import ctypes
import gc
import math
import pickle
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from dj_core.contracts.columns import Indices
from dj_core.contracts.worker import Worker, set_clock, set_current_worker
from dj_core.io.export import PartWriter
from dj_core.plan.nodes import Node, Plan, Step
from dj_core.plan.visitor import Rewriter, steps
from dj_core.runtime.frame import Frame
from dj_core.runtime.options import NO_STEP, RunOptions
from dj_core.runtime.probe import probe
from dj_core.staged.deaths import portable, sole_record
from dj_core.staged.lifeline import die_with
from dj_core.staged.tasks import Task, TaskRunner

STEP, RECORD, SINCE = range(3)
"""The cells of a worker's pulse, which the parent reads when the worker dies or stalls."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED = 32 << 20


@dataclass(frozen=True)
class Assignment:
    plan: Plan
    options: RunOptions
    part_writer: PartWriter
    scratch: Path


@dataclass(frozen=True)
class ProbeRequest:
    frame: Frame


class _KeepOps(Rewriter):
    """Swaps a new plan's ops for the equal ones that this worker has already set up."""

    def __init__(self, old: Plan) -> None:
        self.ops = {step.index: step.op for step in steps(old.body)}

    def visit_step(self, node: Step) -> Node:
        old = self.ops.get(node.index)
        return replace(node, op=old) if old is not None and old == node.op else node


class _Server:
    def __init__(self, assignment: Assignment, pulse: Any) -> None:
        self.assignment = assignment
        self.pulse = pulse
        self.runner: TaskRunner | None = None

    def handle(self, request: Assignment | ProbeRequest | Task) -> Any:
        current = self.assignment
        if isinstance(request, Assignment):
            body = _KeepOps(current.plan).rewrite(request.plan.body)
            self.assignment, self.runner = replace(request, plan=Plan(body)), None
            return None
        if isinstance(request, ProbeRequest):
            return probe(current.plan.body, request.frame, self.beat)
        if self.runner is None:
            self.runner = TaskRunner(
                current.plan, current.options, current.part_writer, current.scratch, self.beat
            )
        return self.runner.run(request)

    def beat(self, step: int, records: Indices) -> None:
        self.pulse[:] = (step, sole_record(records), time.monotonic())


def serve(connection: Connection, start: Any, worker: Worker, pulse: Any, parent: int) -> None:
    """`start` is the assignment, pickled unless the worker was forked."""
    die_with(parent)
    set_current_worker(worker)
    set_clock(partial(_set_clock, pulse))
    # What exists by now lives as long as the process, so the collector need not walk it.
    gc.freeze()
    _keep_freed_memory()
    server: _Server | None = None
    while True:
        try:
            request = connection.recv_bytes()
        except EOFError:
            return
        try:
            server = server or _Server(
                pickle.loads(start) if isinstance(start, bytes) else start, pulse
            )
            reply = _dumps(server.handle(pickle.loads(request)))
        except Exception as error:
            reply = _dumps(portable(error))
        pulse[STEP] = NO_STEP
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        connection.send_bytes(reply)


def _set_clock(pulse: Any, running: bool) -> None:
    pulse[SINCE] = time.monotonic() if running else math.inf


def _keep_freed_memory() -> None:
    """Have glibc reuse one batch's buffers for the next, instead of faulting in fresh pages."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED)


def _dumps(value: Any) -> bytes:
    data: bytes = cloudpickle.dumps(value)
    return data
