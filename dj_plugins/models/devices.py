"""Chooses the device on which a process's models run, and puts models and inputs there."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from dj_core import current_worker, is_out_of_memory
from dj_plugins.media import thread_share

Dtype = Literal["float32", "float16", "bfloat16"]

CPU = "cpu"

_log = logging.getLogger("dj")


class Tensors(dict[str, Any]):
    """A model's input as torch tensors by name. It travels to a device worker without a copy."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_arrays, ({name: _as_array(value) for name, value in self.items()},)


def _as_array(value: Any) -> Any:
    import torch

    tensor = value.detach().cpu().contiguous()
    # NumPy has no such type, so torch pickles it.
    return tensor.clone() if tensor.dtype == torch.bfloat16 else tensor.numpy()


def _from_arrays(arrays: Mapping[str, Any]) -> Tensors:
    import torch

    return Tensors({name: torch.as_tensor(array) for name, array in arrays.items()})


def stacked(inputs: Sequence[Mapping[str, Any]], device: Any, dtype: Dtype) -> Tensors:
    """Join batches of one into a batch on the device, with its floats in `dtype`."""
    import torch

    def joined(name: str) -> Any:
        batch = torch.cat([one[name].to(device) for one in inputs])
        return batch.to(getattr(torch, dtype)) if batch.is_floating_point() else batch

    return Tensors({name: joined(name) for name in inputs[0]})


def worker_device(accelerator: str | None) -> str:
    """Return this process's device. The processes take the visible GPUs in turn."""
    import torch

    if accelerator == CPU or not torch.cuda.is_available():
        return CPU
    return f"cuda:{current_worker().rank % torch.cuda.device_count()}"


def share_cores() -> None:
    """Limit torch to this worker's share of the cores. By itself, it ignores a cgroup's quota."""
    import torch

    if (share := thread_share()) < torch.get_num_threads():
        torch.set_num_threads(share)


def placed(model: Any, name: str, device: str) -> Any:
    """Move the model to the device, or leave it on the CPU if it does not fit there."""
    import torch

    try:
        return model.to(device)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    _log.warning("%s does not fit on %s, and runs on the CPU", name, device)
    model = model.to(CPU)
    torch.cuda.empty_cache()
    return model
