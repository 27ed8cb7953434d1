"""Mappers that call the user's own Python."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, field_validator

from dj_core import Batch, Mapped, Mapper, Row, UsageError, describe_error, did_you_mean
from dj_plugins.fields.samples import Sample, as_update, map_columns

Function = Callable[[Any], Any]


def _unchanged(sample: Any) -> Any:
    return {}


class FunctionMapper(Mapper):
    """Calls a function on each row, or on each batch as a dict of lists."""

    abstract: ClassVar[bool] = True
    side_effect_free: ClassVar[bool] = False

    batched: bool = Field(
        default=False,
        description="Whether the function takes and returns a list for each field, instead of one "
        "row. It may then change the number of rows.",
    )

    def load(self) -> Function:
        raise NotImplementedError

    @cached_property
    def function(self) -> Function:
        return self.load()

    def setup(self) -> None:
        _ = self.function

    def prefers_batch(self, method: str) -> bool:
        # A batch is called again when a row fails, which would repeat side effects.
        return self.batched

    def process(self, row: Row) -> Mapped:
        if self.batched:
            return map_columns(self.function, [row.to_dict()])[0]
        return as_update(self.function(Sample(row.to_dict())))

    def process_batch(self, batch: Batch) -> Sequence[Mapped]:
        if self.batched:
            return map_columns(self.function, [row.to_dict() for row in batch])
        return [self.process(row) for row in batch]


class PythonLambdaMapper(FunctionMapper):
    """Change rows with a Python lambda.

    Fields that the lambda does not return stay as they are. It runs with your rights: read a recipe
    before you run it.
    """

    lambda_str: str = Field(
        default="",
        description="A lambda that takes the row as a dict and returns a dict of new values. An "
        "empty text changes nothing.",
    )

    @field_validator("lambda_str")
    @classmethod
    def _is_a_lambda(cls, source: str) -> str:
        if not (source := source.strip()):
            return source
        try:
            body = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise ValueError(f"it is not valid Python: {getattr(error, 'msg', error)}") from None
        if not isinstance(body, ast.Lambda) or len(body.args.posonlyargs + body.args.args) != 1:
            raise ValueError("write a lambda of one argument, such as \"lambda d: {'n': 1}\"")
        return source

    def load(self) -> Function:
        if not self.lambda_str:
            return _unchanged
        function: Function = eval(compile(self.lambda_str, "<lambda_str>", "eval"), {})
        return function


class PythonFileMapper(FunctionMapper):
    """Change rows with a function from a Python file.

    Fields that the function does not return stay as they are.
    """

    file_path: str = Field(
        default="",
        description="The `.py` file that defines the function. With none, rows do not change.",
    )
    function_name: str = Field(
        default="process_single",
        description="The function to call, which takes the row as a dict and returns a dict of new "
        "values.",
    )

    @field_validator("file_path")
    @classmethod
    def _is_python(cls, path: str) -> str:
        if path and not path.endswith(".py"):
            raise ValueError("name a Python file, ending in .py")
        return path

    def preflight(self) -> None:
        self.setup()

    def fingerprint(self) -> str:
        path = Path(self.file_path)
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""

    def load(self) -> Function:
        if not self.file_path:
            return _unchanged
        names = vars(self._module())
        function: Any = names.get(self.function_name)
        if not callable(function):
            hint = did_you_mean(self.function_name, filter(lambda n: callable(names[n]), names))
            raise UsageError(
                f"{self.file_path} has no function '{self.function_name}'."
                + (hint or " Set function_name.")
            )
        try:
            inspect.signature(function).bind({})
        except TypeError:
            raise UsageError(
                f"'{self.function_name}' in {self.file_path} must take one argument, the row"
            ) from None
        return function  # type: ignore[no-any-return]

    def _module(self) -> Any:
        path = Path(self.file_path).resolve()
        if not path.is_file():
            raise UsageError(f"the file {self.file_path} does not exist; correct file_path")
        # Dataclasses and pickle look a module up by name, and it must not shadow a real one.
        name = f"_dj_file_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
        spec = spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = module_from_spec(spec)
        try:
            # Not the loader: its bytecode cache misses an edit made within the same second.
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise UsageError(f"{self.file_path} does not load: {describe_error(error)}") from error
        return module
