"""Hugging Face `datasets`: an executor, a reader, and its objects as sources."""
