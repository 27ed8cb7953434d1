"""The hooks. Ray is imported only when it is asked for."""

from dj_core import Executor, UsageError, hookimpl


@hookimpl
def dj_executor(name: str) -> Executor | None:
    if name != "ray":
        return None
    from importlib.util import find_spec

    if find_spec("ray") is None:
        raise UsageError('executor_type: ray needs Ray; run pip install ".[ray]"')
    from dj_plugins.ray.executor import RayExecutor

    return RayExecutor()
