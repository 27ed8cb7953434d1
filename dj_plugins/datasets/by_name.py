"""The hook for `dataset:` with `source: huggingface`."""

from dj_core import Reader, Settings, hookimpl
from dj_plugins.datasets.plugin import require_datasets


@hookimpl
def dj_reader(settings: Settings) -> Reader | None:
    if settings.read_options.format != "huggingface" or settings.dataset is None:
        return None
    require_datasets("source: huggingface")
    from dj_plugins.datasets.reader import NamedReader

    (config,) = settings.dataset.configs
    return NamedReader(config.path, dict(config.model_extra or {}))
