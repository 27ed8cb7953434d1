"""Deduplicators for text: exact, MinHash, SimHash and repeated lines."""
