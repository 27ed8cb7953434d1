"""Finds the input, reads JSON and text, writes JSON, and publishes the output."""
