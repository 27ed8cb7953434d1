"""Ops on any field: filters, selectors, groupers and the user's own functions."""
