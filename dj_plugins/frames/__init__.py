"""Lets `Dataset` and `Pipeline` take and return pandas, Polars and Arrow tables."""
