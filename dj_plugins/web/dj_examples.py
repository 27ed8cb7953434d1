"""Parameters and rows for `dj pack check`."""

from pathlib import Path

from dj_core import Example, FormatExample

_PROSE = (
    "The ferry leaves the harbour at seven, and it takes about two hours to reach the island.\n"
    "Dr. Moss doesn't travel with luggage.[1] She says that the crossing is best in spring.\n"
    "Home | Shop\n"
    "Tickets cost $12 for adults and are sold on board, or at www.example.org/ferry.\n"
    "Most of the passengers have breakfast on deck. Others watch for seals near the rocks."
)
_TEXTS = [{"text": _PROSE}, {"text": f"{_PROSE}\n\n{_PROSE}"}, {"text": "A brace { in a line."}]
_PAGES = [
    {"html": f"<html><body><nav>Home</nav><article><p>{_PROSE}</p></article></body></html>"},
    {"html": "<html><body></body></html>"},
]
_URLS = [
    {"url": url}
    for url in ("https://example.org/a", "http://www.example.org/a/", "http://a.example.net/bet")
]
_LISTS = {
    "blocked_domains": ["example.net"],
    "blocked_urls": ["example.org/b"],
    "banned_words": ["bet"],
    "soft_banned_words": ["win", "cash"],
    "banned_subwords": ["casino"],
}


def _crawl(folder: Path) -> Path:
    records = []
    for number, page in enumerate(_PAGES * 3):
        block = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n{page['html']}"
        headers = [
            "WARC/1.0",
            "WARC-Type: response",
            f"WARC-Record-ID: <urn:example:{number}>",
            f"WARC-Target-URI: http://example.org/{number}",
            "Content-Type: application/http",
            f"Content-Length: {len(block)}",
        ]
        records.append("\r\n".join([*headers, "", block, "", ""]))
    (path := folder / "pages.warc").write_bytes("".join(records).encode())
    return path


EXAMPLES = [
    FormatExample("warc", _PAGES * 3, _crawl),
    Example("gopher_repetition_filter", rows=_TEXTS),
    Example("gopher_quality_filter", rows=_TEXTS),
    Example("c4_quality_mapper", rows=_TEXTS),
    Example("c4_quality_mapper", {"split_paragraph": False}, _TEXTS),
    Example("fineweb_quality_filter", rows=_TEXTS),
    Example("main_text_mapper", {"extractor": "resiliparse"}, _PAGES),
    Example("main_text_mapper", {"keep_html": True}, _PAGES),
    Example("url_filter", _LISTS, _URLS),
    Example("url_deduplicator", rows=_URLS),
    Example("fasttext_classifier_filter", {"model": "lid.176.ftz", "label": "en"}),
]
