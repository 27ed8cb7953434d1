"""Rows for the conformance kit. It gives them to every op that shares `sentences`, in any pack."""

from dj_core import Example

_ROWS = [{"text": 'Dr. Lee paid 3.50 for it. "Why?" she\nasked.\n\n1. No idea… None!'}]

EXAMPLES = [Example("sentences", rows=_ROWS), Example("sentences", {"wrapped": True}, _ROWS)]
