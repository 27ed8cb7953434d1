"""The bases of the inter-vars that run a torch model."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import Field, PositiveInt

from dj_core import Batch, DeviceInterVar, DjError, Row, RowErrors
from dj_plugins.media import MediaError, Params, require
from dj_plugins.models.checkpoints import Checkpoint, find
from dj_plugins.models.devices import Dtype, Tensors, placed, share_cores, stacked, worker_device
from dj_plugins.models.network import Embedding, Network, Tokens, network_of

if TYPE_CHECKING:
    from PIL.Image import Image

T = TypeVar("T")

CLIP = "openai/clip-vit-base-patch32"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODEL_NAME = "The model, as a Hugging Face repository or a folder."

# Processors scale the short edge to a few hundred pixels, which makes a thin strip gigabytes.
_MAX_ASPECT_RATIO = 500


class TorchParams(Params):
    """Gives an op the parameters that it hands on to a `TorchPass`."""

    model_batch_size: PositiveInt = Field(
        default=32, description="The most inputs, such as pictures or texts, in one forward pass."
    )
    dtype: Dtype = Field(
        default="float32",
        description="The model's precision. The halves are faster on a GPU, and less exact.",
    )


class ModelParams(TorchParams):
    """Gives an op the parameters that it hands on to a `ModelPass`."""

    trust_remote_code: bool = Field(
        default=False, description="Whether a model may run Python files of its own."
    )
    model_dir: str | None = Field(
        default=None, description="A folder in which to look for the model before all others."
    )


class FlipParams(Params):
    horizontal_flip: bool = Field(
        default=False, description="Whether to swap left and right before the model sees a picture."
    )
    vertical_flip: bool = Field(
        default=False, description="Whether to swap top and bottom before the model sees a picture."
    )


class TorchPass(TorchParams, DeviceInterVar[T], Generic[T]):
    """The results of any torch module. Write `load_model`, `prepare` and `forward`."""

    abstract = True
    forkable = False

    def load_model(self) -> Any:
        """Return the module with its weights. It is then moved to `device`, in `dtype`."""
        raise NotImplementedError(f"{self.entry_name} needs load_model()")

    @cached_property
    def device(self) -> str:
        """This process's GPU, such as `cuda:0`, or `cpu` where torch finds none."""
        return worker_device(self.accelerator)

    @cached_property
    def model(self) -> Any:
        """The loaded module. Use it only in `forward` and `setup_device`."""
        import torch

        share_cores()
        model = self.load_model().eval().to(getattr(torch, self.dtype))
        return placed(model, self.entry_name, self.device)

    def stacked(self, inputs: Sequence[Mapping[str, Any]]) -> Tensors:
        """Join inputs that are each a batch of one, on the model's device and in its `dtype`."""
        weight = next(self.model.parameters(), None)
        return stacked(inputs, self.device if weight is None else weight.device, self.dtype)

    def input_shape(self, one_input: Any) -> Hashable:
        """Return the shapes of a `Tensors`, because only equal shapes can be stacked."""
        is_tensors = isinstance(one_input, Tensors)
        return tuple(tuple(tensor.shape) for tensor in one_input.values()) if is_tensors else None

    def preflight(self) -> None:
        require(self.entry_name, "models", "torch")

    def setup(self) -> None:
        share_cores()

    def setup_device(self) -> Any:
        _ = self.model


class ModelPass(ModelParams, TorchPass[T], Generic[T]):
    """The results of the Hugging Face model `hf_model`. Write `prepare` and `forward`.

    The model is fetched before the run, and loaded with its classification head if it has one.
    """

    abstract = True

    hf_model: str = Field(default=CLIP, description=MODEL_NAME)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The model's files and configuration. Reading them loads no weights."""
        require(self.entry_name, "models", "torch", "transformers")
        return find(self.hf_model, self.model_dir)

    @cached_property
    def network(self) -> Network:
        """The model with its tokenizer and processors, each of which is loaded on first use."""
        share_cores()
        return network_of(self.checkpoint, self.trust_remote_code, self.device, self.dtype)

    @cached_property
    def model(self) -> Any:
        """The loaded module. Inter-vars on one model share it, unless they write `load_model`."""
        is_own = type(self).load_model is not TorchPass.load_model
        return super().model if is_own else self.network.model

    def preflight(self) -> None:
        _ = self.checkpoint

    def fingerprint(self) -> str:
        return self.checkpoint.fingerprint()


@dataclass(frozen=True)
class TextModelInfo:
    max_tokens: int
    logit_line: tuple[float, float] | None


class TextPass(ModelPass[T], Generic[T]):
    """Runs a model on texts, in batches of like length. Call `embed` in `compute_batch`."""

    abstract = True

    def setup(self) -> None:
        _ = self.network.tokenizer

    def setup_device(self) -> TextModelInfo:
        has_scale = hasattr(self.network.model, "logit_scale")
        return TextModelInfo(
            self.network.max_tokens, self.network.logit_line if has_scale else None
        )

    def forward(self, inputs: Sequence[Tokens]) -> Sequence[Any]:
        return self.network.embed_tokens(inputs)

    def input_length(self, one_input: Tokens) -> int:
        return len(one_input["input_ids"])

    def embed(self, texts: Iterable[str]) -> dict[str, Embedding]:
        """Return the embedding of each distinct text, of as much of it as the model takes."""
        distinct = list(dict.fromkeys(texts))
        tokens = self.network.tokens(distinct, self.model_info.max_tokens)
        return dict(zip(distinct, self.run_model(tokens), strict=True))


class _RowResults(list[Any]):
    counts: list[int]
    """How many of the results each of the row's sources has."""


class SourcePass(ModelPass[T], Generic[T]):
    """Runs a model on a row's files, each of which gives any number of inputs."""

    abstract = True

    def sources(self, row: Row) -> Sequence[Any]:
        """Return the row's images, samples of frames or recordings."""
        raise NotImplementedError(f"{self.entry_name} needs sources()")

    def inputs(self, source: Any, row: Row) -> Iterable[Any]:
        """Yield the model's inputs for one source, such as what `pixels` gives for each picture."""
        raise NotImplementedError(f"{self.entry_name} needs inputs()")

    def prepare(self, row: Row) -> Iterator[Any]:
        counts: list[int] = []
        self._counts.append(counts)
        for source in self.sources(row):
            counts.append(0)
            for one_input in self.inputs(source, row):
                counts[-1] += 1
                yield one_input

    def results_by_row(self, batch: Batch) -> tuple[list[list[Any]], dict[int, Exception]]:
        self._counts.clear()
        results, errors = super().results_by_row(batch)
        # A subclass with a `prepare` of its own has no sources.
        if len(self._counts) == len(results):
            for at, counts in enumerate(self._counts):
                results[at] = of_row = _RowResults(results[at])
                of_row.counts = counts
        return results, errors

    def by_source(self, results: list[Any]) -> list[list[Any]]:
        """Split the results that `collect` was given into a list for each of the row's sources."""
        if not isinstance(results, _RowResults):
            raise DjError(f"{self.entry_name} must give by_source() the list that collect() got")
        remaining = iter(results)
        return [list(islice(remaining, count)) for count in results.counts]

    @cached_property
    def _counts(self) -> list[list[int]]:
        """For each row of this batch so far, the number of inputs of each source."""
        return []


class PicturePass(FlipParams, SourcePass[T], Generic[T]):
    """Runs a model on the pictures of many rows, holding few batches of them at a time.

    A subclass writes `sources` and `inputs`. `forward` gives embeddings unless it is overridden.
    """

    abstract = True

    def forward(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.network.embed_pictures(inputs)

    def tensors(self, one_input: Any) -> Tensors:
        """Return the part of an input that is stacked, and so must have one shape in a batch."""
        return Tensors(one_input)

    def input_shape(self, one_input: Any) -> Hashable:
        return super().input_shape(Tensors(self.tensors(one_input)))

    def setup(self) -> None:
        _ = self.network.image_processor

    def pixels(self, image: "Image", name: str) -> Tensors:
        """Return the model's input for a picture, as a batch of one. `name` is for errors."""
        from PIL import ImageOps

        if max(image.size) > _MAX_ASPECT_RATIO * min(image.size):
            raise MediaError(f"{name}: {image.width}x{image.height} is too thin for a model")
        image = ImageOps.mirror(image) if self.horizontal_flip else image
        return self.network.pixels(ImageOps.flip(image) if self.vertical_flip else image)

    def results(self, batch: Batch) -> list[list[list[Any]]]:
        """Return the result for each picture, in lists by row and then by source."""
        results, errors = self.results_by_row(batch)
        if errors:
            raise RowErrors(errors)
        return list(map(self.by_source, results))
