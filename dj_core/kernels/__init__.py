"""Compiled loops for batch methods: built by Numba once, then loaded without it."""
