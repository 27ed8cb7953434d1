"""Parquet, Arrow and CSV files."""
