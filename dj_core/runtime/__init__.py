"""Runs the nodes of a plan on one batch of rows."""
