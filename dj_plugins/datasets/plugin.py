"""The hooks. `datasets` is imported only when it is asked for."""

from importlib.util import find_spec

from dj_core import Executor, Source, UsageError, hookimpl


def require_datasets(wanted_by: str) -> None:
    if find_spec("datasets") is None:
        raise UsageError(f'{wanted_by} needs Hugging Face datasets; run pip install ".[datasets]"')


@hookimpl
def dj_executor(name: str) -> Executor | None:
    if name != "datasets":
        return None
    require_datasets("executor_type: datasets")
    from dj_plugins.datasets.executor import DatasetsExecutor

    return DatasetsExecutor()


@hookimpl
def dj_source(data: object) -> Source | None:
    if not any(cls.__module__.startswith("datasets.") for cls in type(data).__mro__):
        return None
    from dj_plugins.datasets.source import source_of

    return source_of(data)
