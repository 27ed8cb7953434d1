"""The mapper that replaces personal data."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from phonenumbers import SUPPORTED_REGIONS
from pydantic import BeforeValidator, Field, field_validator

from dj_core import Batch, Indices, Patch, TextMapper, Texts, count
from dj_plugins.pii import guard
from dj_plugins.pii.accounts import find_card, find_iban
from dj_plugins.pii.addresses import find_email, find_ip_address
from dj_plugins.pii.api_keys import find_api_key
from dj_plugins.pii.context import Span
from dj_plugins.pii.phones import find_phone

Kind = Literal["email", "ip_address", "card", "iban", "api_key", "phone"]
"""Where two kinds match the same characters, the earlier one here names them."""

_KINDS: list[Kind] = list(get_args(Kind))


class Found(NamedTuple):
    start: int
    end: int
    kind: Kind


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class PiiMapper(TextMapper):
    """Replace personal data and secrets with placeholders, and count them by kind.

    Cards and IBANs must pass their checksums. A phone number must be valid with its country code or
    in one of the `phone_regions`, or follow a label such as "Tel:". Names and street addresses are
    not found.
    """

    cost = 3.0

    kinds: Annotated[list[Kind], BeforeValidator(_listed), Field(min_length=1)] = Field(
        default=_KINDS, description="The kinds of data to replace."
    )
    placeholders: dict[Kind, str] = Field(
        default={},
        description="The text to put in place of a kind, which may hold no digit. A kind that is "
        "not listed is replaced by its name, such as `<EMAIL>`.",
    )
    phone_regions: Annotated[list[str], BeforeValidator(_listed)] = Field(
        default=["US"],
        description="The countries, as ISO codes such as `GB`, whose phone numbers are found "
        "without a country code.",
    )
    keep_private_ips: bool = Field(
        default=False,
        description="Whether IP addresses that are not reachable from the internet stay.",
    )

    @field_validator("placeholders")
    @classmethod
    def _hold_no_digits(cls, placeholders: dict[Kind, str]) -> dict[Kind, str]:
        for kind, text in placeholders.items():
            if any(map(str.isdigit, text)):
                raise ValueError(f"that of {kind} has a digit, so it could pass for real data")
        return placeholders

    @field_validator("phone_regions")
    @classmethod
    def _are_regions(cls, regions: list[str]) -> list[str]:
        for region in regions:
            if region.upper() not in SUPPORTED_REGIONS:
                raise ValueError(f"'{region}' is no region; use ISO codes such as US, GB or CN")
        return [region.upper() for region in regions]

    @cached_property
    def _finders(self) -> list[tuple[Kind, int, Callable[[str, int], Span | None]]]:
        """Each kind that is wanted, its bit in the guard, and its test of one position."""
        finders: dict[Kind, tuple[int, Callable[[str, int], Span | None]]] = {
            "email": (guard.EMAIL, find_email),
            "ip_address": (
                guard.IP_ADDRESS,
                partial(find_ip_address, keep_private=self.keep_private_ips),
            ),
            "card": (guard.CARD, find_card),
            "iban": (guard.IBAN, find_iban),
            "api_key": (guard.API_KEY, find_api_key),
            "phone": (guard.PHONE, partial(find_phone, regions=self.phone_regions)),
        }
        return [(kind, *finders[kind]) for kind in _KINDS if kind in self.kinds]

    def find(self, text: str) -> list[Found]:
        """Return what would be replaced in a text, in order."""
        places = self._candidates(Texts.from_strings([text]))
        return self._found_at(text, places[:, 1:].tolist())

    def transform(self, text: str) -> str:
        return self._replaced(text, self.find(text))

    def process_batch(self, batch: Batch) -> Patch:
        texts, changed, counts = batch.texts(self.text_key), {}, Counter[Kind]()
        for row, places in groupby(self._candidates(texts).tolist(), itemgetter(0)):
            text = str(texts.data[texts.starts[row] : texts.ends[row]].data, "utf-8")
            if found := self._found_at(text, map(itemgetter(1, 2), places)):
                changed[row] = self._replaced(text, found)
                counts.update(item.kind for item in found)
        for kind, amount in counts.items():
            count(kind, amount)
        rows = np.fromiter(changed, np.int64, len(changed))
        return Patch(rows, {self.text_key: Texts.from_strings(changed.values())})

    def _candidates(self, texts: Texts) -> Indices:
        return guard.candidates(texts, sum(bit for _, bit, _ in self._finders))

    def _found_at(self, text: str, places: Iterable[Iterable[int]]) -> list[Found]:
        """Test positions in order. Each comes with the bits of the kinds that may start there."""
        found: list[Found] = []
        finders, reach = self._finders, 0
        for at, bits in places:
            if at < reach:
                continue
            for kind, bit, finder in finders:
                if bits & bit and (span := finder(text, at)):
                    start, reach = span
                    # An e-mail address is found at its `@`, and may start with an earlier match.
                    while found and start <= found[-1].start:
                        found.pop()
                    found.append(Found(max(start, found[-1].end if found else 0), reach, kind))
                    break
        return found

    def _replaced(self, text: str, found: list[Found]) -> str:
        parts, done = [], 0
        for start, end, kind in found:
            parts += [text[done:start], self.placeholders.get(kind, f"<{kind.upper()}>")]
            done = end
        return "".join([*parts, text[done:]])
