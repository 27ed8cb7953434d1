"""Parameters and rows for `dj pack check`."""

from dj_core import Example

_TEXT = " ".join(f"word{number}" for number in range(60))
_ROWS = [
    {"text": f"Menu\n{_TEXT} {ending}", "__dj__uid": -at}
    for at, ending in enumerate(["one", "two", "One"])
]

EXAMPLES = [
    Example("document_line_deduplicator", {"frequency_threshold": 1}, _ROWS),
    Example("document_minhash_deduplicator", rows=_ROWS),
    Example("document_minhash_deduplicator_with_uid", rows=_ROWS),
    Example("ray_bts_minhash_deduplicator_with_uid", rows=_ROWS),
    Example("document_simhash_deduplicator", rows=_ROWS),
]
