"""Starting a job, waiting for it, and killing it."""

import signal
import subprocess
import time
from contextlib import suppress

import psutil

INHERITED = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
"""A shell ignores the first two for a command in the background, and `nohup` ignores the third."""

_SECONDS_TO_END = 60
_jobs = []


def start(command, preexec_fn=None, ignored=(), **options):
    """Start a job that takes signals as in a terminal, and that does not outlive the test."""

    def prepare():
        for number in INHERITED:
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
        if preexec_fn:
            preexec_fn()

    _jobs.append(job := subprocess.Popen(command, preexec_fn=prepare, **options))
    return job


def end_jobs():
    """Kill what is left of the jobs that `start` has started, with all that they have started."""
    while _jobs:
        with _jobs.pop() as job:
            for process in descendants(job):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            job.kill()


def descendants(job):
    return psutil.Process(job.pid).children(recursive=True) if job.poll() is None else []


def wait_until(condition, job):
    while not condition() and job.poll() is None:
        time.sleep(0.002)


def interrupt(job, signal_number=signal.SIGKILL):
    """End the job, and wait for every process of it to be gone."""
    workers = descendants(job)
    job.send_signal(signal_number)
    job.communicate(timeout=_SECONDS_TO_END)
    assert_gone(workers)


def assert_gone(processes):
    deadline = time.monotonic() + 20
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)
    left = list(filter(is_alive, processes))
    for process in left:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert left == []


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
