"""Removal of rows with the same URL."""

import re
from fnmatch import translate
from functools import cached_property

from pydantic import Field

from dj_core import Deduplicator, Reads, Row
from dj_plugins.web.urls.normalize import parse_url, url_in


class UrlDeduplicator(Deduplicator):
    """Keep the first of the rows whose URLs in `url_key` are the same once normalised.

    The scheme, a user, the ports 80 and 443, the fragment and a final slash never count. Nor do the
    host's case, the order of differently named parameters, `.` and `..` in the path, or the way in
    which characters are escaped. An empty URL is nobody's duplicate.
    """

    url_key: Reads[str] = Field(
        default="url", description="The field with the URL. It may be a dotted path."
    )
    ignore_www: bool = Field(
        default=True,
        description="Whether `www.` at the start of the host is left out of the comparison.",
    )
    ignore_parameters: list[str] = Field(
        default=["utm_*", "gclid", "fbclid", "msclkid", "mc_cid", "mc_eid"],
        description="The query parameters to leave out, in any case and with `*` for any text. By "
        "default they are those that track visitors.",
    )

    @cached_property
    def _ignored(self) -> re.Pattern[str]:
        return re.compile("|".join(map(translate, self.ignore_parameters)) or "(?!)", re.IGNORECASE)

    def compute_keys(self, row: Row) -> str | None:
        url = parse_url(url_in(row[self.url_key], self.url_key))
        kept = [item for item in url.parameters if not self._ignored.match(item.partition("=")[0])]
        url = url._replace(parameters=kept)
        return str(url.without_www() if self.ignore_www else url) or None
