"""The settings that say what to read and where to write."""

import codecs
import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from dj_core.contracts.errors import did_you_mean
from dj_core.contracts.units import ByteSize

_SECRET_NAME = re.compile("key|secret|token|password|credential")
# These options say which key to use or where to find it, and do not hold it.
_NAME_OF_A_SECRET = re.compile(r"kms.*(id|name|arn)$|(file|filename|path|url|uri|type|policy)$")
# In place of a token, gcsfs takes a way of logging in or the path of a JSON file.
_LOGIN_METHOD = re.compile(r"anon|google_default|cache|cloud|browser|[^{]*\.json")


def _one_character(text: str) -> str:
    text = "\t" if text in ("\\t", "tab") else text
    if len(text) != 1 or text in "\r\n":
        raise ValueError(f"{text!r} is not one character")
    return text


def _known_encoding(name: str) -> str:
    try:
        b"".decode(codecs.lookup(name).name), "a".encode(name)
    except LookupError:
        raise ValueError(f"'{name}' is no text encoding; try cp1252, gb18030 or utf-16") from None
    return codecs.lookup(name).name


def _is_secret(name: str, value: Any) -> bool:
    if not value or value is True or not _SECRET_NAME.search(name):
        return False
    is_method = name == "token" and _LOGIN_METHOD.fullmatch(str(value))
    return not (is_method or _NAME_OF_A_SECRET.search(name))


def _without_secrets(options: dict[str, Any]) -> dict[str, Any]:
    for name, value in options.items():
        if isinstance(value, dict):
            _without_secrets(value)
        elif _is_secret(str(name).lower(), value):
            raise ValueError(
                f"'{name}' would be copied into reports; keep credentials out of recipes, "
                "and use environment variables such as AWS_ACCESS_KEY_ID"
            )
    return options


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _path_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _configs_of(value: Any) -> Any:
    return ({"configs": value} if isinstance(value, list) else value) or None


_Character = Annotated[str, AfterValidator(_one_character)]
_Path = Annotated[str, BeforeValidator(_path_text)]
_Format = Annotated[str, AfterValidator(lambda name: name.lower().lstrip("."))]


def _checked_splits(shares: dict[str, float]) -> dict[str, float]:
    for name in shares:
        # `datasets` takes no other names, and readers pass over those that start with _.
        if not (name.isascii() and name.isidentifier() and name[0] != "_") or name == "all":
            raise ValueError(f"'{name}' cannot name a split; use a word such as train or test_2")
        if name.endswith("_stats") or list(map(str.lower, shares)).count(name.lower()) > 1:
            raise ValueError(f"the file of the split '{name}' could replace another; rename it")
    if shares and abs((total := sum(shares.values())) - 1) > 1e-6:
        raise ValueError(f"the shares add up to {total:g}; make that 1")
    return shares


def _card_name(name: bool | str) -> bool | str:
    if isinstance(name, str) and name.lower() in ("true", "false"):
        return name.lower() == "true"
    if isinstance(name, str) and ("/" in name or not name.endswith(".md")):
        raise ValueError("give true, or the name of a Markdown file without a folder")
    return name


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class ReadOptions(_Model):
    """Says how to read the input, where its files do not show that."""

    format: _Format | None = None
    """The format of every input file, where the suffix does not tell or misleads."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """The encoding of files without a byte-order mark, such as `cp1252`."""
    delimiter: _Character | None = None
    """CSV: the separator of cells; by default it is detected."""
    quote_char: _Character | None = '"'
    """CSV: the character that quotes a cell; `null` if none does. In TSV it is detected."""
    skip_rows: NonNegativeInt | None = None
    """CSV: the lines above the header; by default a title is detected."""
    column_names: Annotated[list[str], Field(min_length=1)] | None = None
    """CSV: the names of the columns of a file that has no header."""
    sample_by: Literal["document", "line"] = "document"
    """Plain text: whether a whole file is a row, as in Data-Juicer, or each line."""
    block_size: Any = None
    """Data-Juicer's tuning of its Ray reader, which has no effect."""
    use_threads: Any = None
    """Data-Juicer's tuning of its Ray reader, which has no effect."""
    extra: dict[str, Any] = {}
    """Options for a reader from another pack."""


class ExportOptions(_Model):
    """Choices within the output's format."""

    binary: Literal["error", "base64"] = "error"
    """JSON and CSV: whether a row that holds bytes fails, or has them as base64 text."""
    non_finite: Literal["error", "literal", "as_null"] = "error"
    """JSON and CSV: what becomes of a NaN or an infinity that did not come from JSON."""
    delimiter: _Character | None = None
    """CSV: the separator of cells; by default a comma, or a tab for `.tsv`."""
    escape_formulas: bool = False
    """CSV: put `'` before cells that a spreadsheet would run. Otherwise they cause a warning."""
    byte_order_mark: bool = False
    """CSV: start the file with the mark by which Excel knows UTF-8."""
    json_fields: Annotated[list[str], BeforeValidator(_as_list)] = []
    """Parquet: top-level fields to store as JSON text, because their types are mixed."""
    compression: Literal["snappy", "zstd", "gzip", "brotli", "lz4", "none"] = "snappy"
    """Parquet: the codec."""
    extra: dict[str, Any] = {}
    """Options for a writer from another pack."""


class DatasetConfig(_Model):
    """One source of rows. A remote source takes further keys, such as `split`."""

    model_config = ConfigDict(extra="allow")

    type: Literal["local", "remote", "huggingface"] = "local"
    """Whether `source` says how to load `path`."""
    source: str | None = None
    """`huggingface`, `s3`, `hdfs`, or a pack's."""
    path: Annotated[_Path, Field(min_length=1)]
    """A file, folder, glob or URL, or the name of a remote dataset."""
    weight: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1.0
    """This source's share of `max_sample_num`."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        extra = _without_secrets(self.model_extra or {})
        for key in extra.keys() - {"format"} if self.type == "local" else ():
            raise ValueError(f"unknown key '{key}'.{did_you_mean(key, type(self).model_fields)}")
        if self.type == "remote" and not self.source and "://" not in self.path:
            raise ValueError("a remote dataset needs a source, such as huggingface")
        return self


class DatasetMix(_Model):
    """Several sources, read one after the other."""

    configs: Annotated[list[DatasetConfig], Field(min_length=1)]
    """The sources."""
    max_sample_num: PositiveInt | None = None
    """Draw this many rows in all, shared out by weight. A source that is too small repeats."""

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.max_sample_num and not any(config.weight for config in self.configs):
            raise ValueError("max_sample_num needs a weight above 0")
        return self


class Validator(_Model):
    """A check on the first rows of each source, before the run. A pack defines its other keys."""

    model_config = ConfigDict(extra="allow")

    type: str
    """The shape that rows must have, such as `required_fields`."""
    sample_size: PositiveInt = 100
    """The rows to look at."""


class IoSettings(_Model):
    dataset_path: _Path = ""
    """A file, folder, glob or URL, several of them with spaces between, or `-` for stdin."""
    dataset: Annotated[DatasetMix | None, BeforeValidator(_configs_of)] = None
    """Sources under `configs`, with `weight` and `max_sample_num`. `dataset_path` wins over it."""
    suffixes: Annotated[list[str], BeforeValidator(_as_list)] = []
    """Read only the files that end like this."""
    read_options: ReadOptions = Field(default_factory=ReadOptions)
    """The input's `format`, `encoding`, `delimiter` and so on, where they cannot be detected."""
    validators: list[Validator] = []
    """Checks on the first rows of each source, such as `required_fields`."""
    max_row_size: Annotated[ByteSize, Field(gt=0)] = 128 << 20
    """A longer row of JSON, CSV, text or tar is recorded as an error, without being parsed."""
    max_nesting: Annotated[int, Field(ge=1, le=2000)] = 200
    """A JSON row with deeper arrays and objects is recorded as an error."""
    storage_options: Annotated[dict[str, Any], AfterValidator(_without_secrets)] = {}
    """fsspec's options, such as `anon`: for all URLs, or under a key like `s3` or `s3://bucket`."""

    export_path: _Path = "./outputs/hello_world/hello_world.jsonl"
    """A file or URL, whose suffix picks the format and compression, or `-` for stdout."""
    export_type: _Format | None = None
    """The output's format, where the path's suffix does not tell."""
    export_shard_size: ByteSize = 0
    """Cut the output into files of at most this size, named like `res-00-of-04.jsonl`."""
    export_per_file: bool = False
    """Write one output for each input file, into the folder that `export_path` names."""
    export_partition_by: Annotated[list[str], BeforeValidator(_as_list)] = []
    """Write Hive partitions by these fields, such as `lang=en/`, under the folder `export_path`."""
    export_split: Annotated[dict[str, PositiveFloat], AfterValidator(_checked_splits)] = {}
    """Shares by name, such as `{train: 0.9, test: 0.1}`, for `res-train.jsonl` and so on."""
    export_split_key: str | None = None
    """The field whose hash decides a row's split; by default the text."""
    export_split_seed: Annotated[int, Field(ge=0, lt=2**64)] = 0
    """Another number gives other splits."""
    export_card: Annotated[bool | str, AfterValidator(_card_name)] = False
    """Write a dataset card into the output's folder, as `README.md` or under the name given."""
    export_stats: bool = True
    """False writes no stats file."""
    export_extra_args: ExportOptions = Field(default_factory=ExportOptions)
    """Options of the output's format, such as `escape_formulas` and `json_fields`."""
    keep_stats_in_res_ds: bool = False
    """Also put the stats and the meta into the exported rows."""
    work_dir: _Path | None = None
    """Where the report and the errors go; by default the export's stem with `.run`."""

    @property
    def source_name(self) -> str:
        """The input, in a few words."""
        if self.dataset_path or self.dataset is None:
            return self.dataset_path
        return ", ".join(config.path for config in self.dataset.configs)
