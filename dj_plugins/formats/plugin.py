"""The hooks. A reader's or a writer's libraries are imported only when it is asked for."""

from dj_core import Reader, Settings, Writer, hookimpl

_PARQUET = ("parquet", "pq", "parq")
_DELIMITERS = {"csv": ",", "tsv": "\t", "tab": "\t"}


@hookimpl
def dj_reader(settings: Settings) -> Reader | None:
    format = settings.read_options.format
    if format in _DELIMITERS:
        from dj_plugins.formats.csv_reader import CsvReader

        return CsvReader(settings, _DELIMITERS[format])
    if format in _PARQUET:
        from dj_plugins.formats.arrow_readers import ParquetReader

        return ParquetReader(settings)
    if format in ("arrow", "arrows", "feather", "ipc"):
        from dj_plugins.formats.arrow_readers import ArrowReader

        return ArrowReader(settings)
    return None


@hookimpl
def dj_writer(format: str, settings: Settings) -> Writer | None:
    if format in _DELIMITERS:
        from dj_plugins.formats.csv_writer import CsvWriter

        return CsvWriter(settings, _DELIMITERS[format])
    if format in _PARQUET:
        from dj_plugins.formats.parquet_writer import ParquetWriter

        return ParquetWriter(settings)
    return None
