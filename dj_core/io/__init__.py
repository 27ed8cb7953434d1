"""Finds the input, reads and writes JSONL, and publishes the output."""
