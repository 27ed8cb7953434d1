"""The settings that say what to read and where to write."""

from pydantic import BaseModel, ConfigDict


class IoSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    dataset_path: str = ""
    """A file or a folder."""
    export_path: str = "./outputs/hello_world/hello_world.jsonl"
    export_type: str | None = None
    """The output's format, where the path's suffix does not tell."""
    keep_stats_in_res_ds: bool = False
    """Also put the stats and the meta into the exported rows."""
    work_dir: str | None = None
    """Where the report and the errors go; by default the export's stem with `.run`."""
