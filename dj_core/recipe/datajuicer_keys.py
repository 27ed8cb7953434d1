"""Says how we treat the top-level keys of Data-Juicer 1.6.1 that are not our `Settings`."""

from typing import Any

UNIVERSAL_PARAMETERS = frozenset({"turbo", "auto_op_parallelism", "work_dir"})
"""Data-Juicer lets every op take these parameters. An op that has no use for one ignores it."""

_ACCEPTED = {
    "There is no cache of intermediate datasets.": (
        "use_cache", "ds_cache_dir", "cache_compress", "temp_dir",
    ),
    "Finished tasks are always kept until the run ends; see `resume`.": (
        "use_checkpoint", "checkpoint", "checkpoint_dir", "job_id",
    ),
    "It tunes how Data-Juicer schedules work.": (
        "turbo", "use_dag", "override_num_blocks", "export_in_parallel", "mapper_fusion",
        "mapper_fusion_vram_limit", "adaptive_batch_size", "partition", "partition_size",
        "partition_dir", "elastic_juicer_adaptive_batching", "elastic_juicer_profile_seed",
        "auto_op_parallelism",
    ),
    "It sets up Data-Juicer's logs; `report.json` has ours.": (
        "open_monitor", "event_logging", "event_log_dir", "open_insight_mining", "op_list_to_mine",
    ),
    "In a recipe it only sets up Data-Juicer's logs; `dj run --debug` debugs a run.": ("debug",),
    "It is for Data-Juicer's analyzer or sandbox, not for a run.": (
        "auto", "auto_num", "hpo_config", "data_probe_algo", "data_probe_ratio", "percentiles",
        "export_original_dataset", "save_stats_in_one_file",
    ),
    "A run installs nothing.": ("min_common_dep_num_to_combine", "conflict_resolve_strategy"),
    "A recipe is always checked in full before the run.": ("strict_preflight",),
    "A bad line always costs one row, which is recorded.": ("load_jsonl_lenient",),
    "A trace names each row's file and line.": ("trace_keys",),
}  # fmt: skip

ACCEPTED = {key: reason for reason, keys in _ACCEPTED.items() for key in keys}
"""These keys are ignored, each with the reason why it cannot change the result."""

REFUSED = {
    "config": "A recipe cannot include another; pass that one to `dj run`.",
    "generated_dataset_config": "Write the generated rows to a file and set `dataset_path`.",
    "load_dataset_kwargs": "Files are not read through `datasets`; see `read_options`.",
    "export_aws_credentials": "Keep credentials out of recipes: use AWS's environment variables.",
    "decrypt_after_reading": "Encrypted input is not supported; decrypt it first.",
    "encrypt_before_export": "Encrypted output is not supported; encrypt it afterwards.",
    "encryption_key_path": "Encrypted input and output are not supported.",
}
"""These keys are refused when they are switched on, each with its remedy."""

SWITCHED_OFF = ("false", "no", "off")


def switched_on(value: Any) -> bool:
    return bool(value) and str(value).lower() not in SWITCHED_OFF
