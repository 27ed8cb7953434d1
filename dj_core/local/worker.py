"""A worker process: serves requests from the parent until told to stop."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from dataclasses import dataclass, replace
from multiprocessing import parent_process
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from dj_core.contracts.columns import Indices
from dj_core.contracts.errors import DjError, describe_error
from dj_core.contracts.worker import Worker, set_current_worker
from dj_core.io.export import PartWriter
from dj_core.local.tasks import Task, TaskRunner
from dj_core.plan.nodes import Node, Plan, Step
from dj_core.plan.visitor import Rewriter, steps
from dj_core.runtime.frame import Frame
from dj_core.runtime.options import NO_STEP, RunOptions
from dj_core.runtime.probe import probe

STEP, RECORD, ROWS, SINCE = range(4)
"""The cells of a worker's pulse, which the parent reads when the worker dies or stalls."""

_PR_SET_PDEATHSIG = 1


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
        self.pulse[:] = (step, records[0] if len(records) else -1, len(records), time.monotonic())


def serve(connection: Connection, start: Any, worker: Worker, pulse: Any, parent: int) -> None:
    """`start` is the assignment, pickled unless the worker was forked."""
    # In a group of its own, it is spared Ctrl-C, and what its ops start can be ended with it.
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    die_with(parent)
    set_current_worker(worker)
    # What exists by now lives as long as the process, so the collector need not walk it.
    gc.freeze()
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


def _dumps(value: Any) -> bytes:
    data: bytes = cloudpickle.dumps(value)
    return data


def portable(error: Exception) -> Exception:
    if isinstance(error, OSError) and error.errno:
        return OSError(error.errno, error.strerror, error.filename)
    if isinstance(error, DjError) and type(error).__module__.startswith("dj_core."):
        return error
    failure = DjError(describe_error(error))
    failure.add_note(traceback.format_exc())
    return failure


def die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=_exit_after_parent, daemon=True).start()
    if os.getppid() != parent:
        os._exit(1)


def _exit_after_parent() -> None:
    if (parent := parent_process()) is not None:
        parent.join()
        os._exit(1)
