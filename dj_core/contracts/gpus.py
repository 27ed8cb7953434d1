"""Asks the machine about its GPUs."""

import os


def gpu_readings(query: str) -> list[float | None]:
    """Returns one figure for each visible GPU, or `None` for a GPU that does not report it.

    It asks `nvidia-smi`, because a process that has used CUDA cannot fork.
    """
    import subprocess

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    command = ["nvidia-smi", f"--query-gpu={query}", "--format=csv,noheader,nounits"]
    if visible in ("", "-1"):
        return []
    devices = [device.strip() for device in visible.split(",")] if visible else []
    if any(device.startswith("MIG-") for device in devices):
        # nvidia-smi cannot be asked about a MIG instance, and a process can use only one of them.
        return [None]
    try:
        command += [f"--id={','.join(devices)}"] if devices else []
        listing = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    # With MIG or unified memory, a line is a remark such as [N/A] or [Not Supported].
    lines = filter(None, map(str.strip, listing.stdout.splitlines()))
    return [float(line) if line.replace(".", "", 1).isdecimal() else None for line in lines]
