"""The Ray Data executor: `executor_type: ray`."""
