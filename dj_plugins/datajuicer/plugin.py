"""Provides Data-Juicer's op for a name that no pack has."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from dj_core import Op, UsageError, describe_error, hookimpl

_INSTALL = 'run pip install ".[datajuicer]" in the dj-fusion checkout'


def _comes_with_data_juicer(name: str) -> bool:
    return name in Path(__file__).with_name("op_names.txt").read_text().split()


@hookimpl
def dj_provide_op(name: str) -> type[Op] | None:
    if find_spec("data_juicer") is None:
        problem = "is not installed"
    else:
        from dj_plugins.datajuicer.classes import bridged_class
        from dj_plugins.datajuicer.library import load_ops

        try:
            registered = load_ops().OPERATORS.modules
        except Exception as error:
            problem = f"does not load ({describe_error(error)})"
        else:
            return bridged_class(name) if name in registered else None
    if _comes_with_data_juicer(name):
        raise UsageError(f"'{name}' runs through Data-Juicer, which {problem}; {_INSTALL}.")
    return None


@hookimpl
def dj_provided_op_names() -> Iterator[str]:
    if find_spec("data_juicer") is None:
        return
    from dj_plugins.datajuicer.classes import bridged_class
    from dj_plugins.datajuicer.library import load_ops

    for name in load_ops().OPERATORS.modules:
        with suppress(UsageError):
            yield bridged_class(name).entry_name
