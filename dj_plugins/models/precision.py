"""Keeps a model's arithmetic in full single precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class _ExactInference:
    """A `contextmanager` holds a generator, so an op that it decorates could not be pickled."""

    def __enter__(self) -> None:
        self._entered = _exact_settings()
        self._entered.__enter__()

    def __exit__(self, *raised: Any) -> None:
        self._entered.__exit__(*raised)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def exactly(*arguments: P.args, **keywords: P.kwargs) -> R:
            with _exact_settings():
                return function(*arguments, **keywords)

        return exactly


def exact_inference() -> _ExactInference:
    """Run models without gradients, and without TF32 or bfloat16 in place of float32.

    On recent GPUs, torch runs convolutions in TF32 unless told otherwise, and that keeps only
    three digits. The settings belong to the whole process, so they are put back afterwards.
    Use it in a `with` statement or as a decorator.
    """
    return _ExactInference()


@contextmanager
def _exact_settings() -> Iterator[None]:
    import torch

    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    kinds = backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn
    reduced = {kind: kind.fp32_precision for kind in kinds}
    reduced = {kind: setting for kind, setting in reduced.items() if setting in ("tf32", "bf16")}
    try:
        for kind in reduced:
            kind.fp32_precision = "ieee"
        with torch.inference_mode():
            yield
    finally:
        for kind, setting in reduced.items():
            kind.fp32_precision = setting
