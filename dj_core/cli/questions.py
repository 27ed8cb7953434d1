"""Asks the questions of `dj pack new`."""

from collections.abc import Sequence

from dj_core.cli.table import format_table
from dj_core.contracts.errors import UsageError
from dj_core.contracts.terminal import printable
from dj_core.packs.discovery import discover
from dj_core.packs.names import INTER_VARS


def ask_kind(kinds: Sequence[str]) -> str:
    while (kind := _ask(f"Kind ({', '.join(kinds)})", kinds[0])) not in kinds:
        print(printable(f"'{kind}' is none of these."))
    return kind


def ask_shares(kind: str) -> str:
    from dj_core.sdk.scaffold.template import NOTHING, chooses_shares, default_shares, names_in

    if not chooses_shares(kind):
        return NOTHING
    rows = sorted(
        [name, pack.name, pack.described(name, INTER_VARS).summary]
        for pack in discover()
        for name in pack.groups.get(INTER_VARS, {})
    )
    print(format_table(["inter-var", "pack", "what it is"], rows, left=3))
    offered = {spelling for name, pack, _ in rows for spelling in (name, f"{pack}/{name}")}
    while True:
        answer = _ask(f"Inter-vars to share, or {NOTHING}", default_shares(kind))
        if not (unknown := [name for name in names_in(answer) if name not in offered]):
            return answer
        print(printable(f"'{unknown[0]}' is not in the list."))


def _ask(question: str, default: str) -> str:
    try:
        return input(f"{question} [{default}]: ").strip() or default
    except EOFError:
        print()
        raise UsageError("no answer came; --no-input takes the defaults") from None
