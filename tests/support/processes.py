"""Waiting for a job, and killing it."""

import signal
import time

import psutil


def wait_until(condition, job):
    while not condition() and job.poll() is None:
        time.sleep(0.002)


def interrupt(job, signal_number=signal.SIGKILL):
    """End the job, and wait for every process of it to be gone."""
    workers = psutil.Process(job.pid).children(recursive=True) if job.poll() is None else []
    job.send_signal(signal_number)
    job.communicate()
    assert_gone(workers)


def assert_gone(processes):
    deadline = time.monotonic() + 20
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(map(is_alive, processes))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
