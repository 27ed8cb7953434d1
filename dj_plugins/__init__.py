"""The first-party pack. It uses only what `dj_core` exports, like any other."""
