"""Registers the formats. A reader's or a writer's libraries are imported when it is needed."""

from collections.abc import Mapping
from typing import Any

from dj_core import Reader, RowValidator, Settings, Writer, hookimpl

_PARQUET = ("parquet", "pq", "parq")
_TAR = ("tar", "tgz", "webdataset")
_DELIMITERS = {"csv": ",", "tsv": "\t", "tab": "\t"}
_TEXT = """
    txt text md markdown rst tex html htm xml css sql cmake dockerfile asm bat cmd c h cc hh cpp
    hpp c++ h++ cs f for fpp f77 f90 f95 f03 f08 go hs java js jl lua m php php3 php4 php5 phps
    phpt pl pm pod perl ps1 psd1 psm1 py rb rs scala sh bash zsh command smali ts tsx vb
"""
_TEXT_FORMATS = frozenset(_TEXT.split())


@hookimpl
def dj_reader(settings: Settings) -> Reader | None:
    format = settings.read_options.format
    if format in _DELIMITERS:
        from dj_plugins.formats.csv_reader import CsvReader

        return CsvReader(settings, _DELIMITERS[format])
    if format in _PARQUET:
        from dj_plugins.formats.parquet_reader import ParquetReader

        return ParquetReader(settings)
    if format in ("arrow", "arrows", "feather", "ipc"):
        from dj_plugins.formats.arrow_readers import ArrowReader

        return ArrowReader(settings)
    return None


@hookimpl
def dj_writer(format: str, settings: Settings) -> Writer | None:
    if format in _DELIMITERS:
        from dj_plugins.formats.csv_writer import CsvWriter

        return CsvWriter(settings, _DELIMITERS[format], keeps_input_format=format != "tab")
    if format in _PARQUET:
        from dj_plugins.formats.parquet_writer import ParquetWriter

        return ParquetWriter(settings, keeps_input_format=format == "parquet")
    return None


@hookimpl
def dj_fallback_reader(format: str, settings: Settings) -> Reader | None:
    if format == "json":
        from dj_plugins.formats.json_documents import JsonDocumentReader

        return JsonDocumentReader(settings)
    if format in _TAR:
        from dj_plugins.formats.tar_reader import TarReader

        return TarReader(settings)
    if format == "sample_folder":
        from dj_plugins.formats.sample_folders import SampleFolderReader

        return SampleFolderReader(settings)
    if format in _TEXT_FORMATS:
        from dj_plugins.formats.plain_text import TextReader

        return TextReader(settings)
    return None


@hookimpl
def dj_fallback_writer(format: str, settings: Settings) -> Writer | None:
    if format == "json":
        from dj_plugins.formats.json_array_writer import JsonArrayWriter

        return JsonArrayWriter(settings)
    if format in _TAR:
        from dj_plugins.formats.tar_writer import TarWriter

        return TarWriter(settings, keeps_input_format=format == "tar")
    return None


@hookimpl
def dj_folder_layout(files: Mapping[str, int]) -> Mapping[str, str | None] | None:
    from dj_plugins.formats.shard_layouts import layout_of

    return layout_of(files)


@hookimpl
def dj_validator(config: Mapping[str, Any]) -> RowValidator | None:
    from dj_plugins.formats.validators import validator_for

    return validator_for(config)
