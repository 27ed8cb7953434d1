"""Refuses answers that plain `cookiecutter` cannot make a pack from. `dj pack new` runs no hook."""

import re
import sys

NAME = r"""{{ cookiecutter.name | urlencode }}"""
OP = r"""{{ cookiecutter.op | urlencode }}"""
SHARES = r"""{{ cookiecutter.__shares.split() | map("urlencode") | join(" ") }}"""
KNOWN = r"""{{ cookiecutter._inter_vars | join(" ") }}"""

if not re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", NAME):
    sys.exit("A pack's name is letters and digits, with single hyphens between them.")
if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", OP):
    sys.exit("An op's name is lowercase letters and digits, with single underscores between them.")
if SHARES and "{{ cookiecutter.__family }}" != "plain":
    sys.exit("An op of this kind shares what its base class does; answer none.")
if unknown := set(SHARES.split()) - set(KNOWN.split()):
    sys.exit(
        f"To share {', '.join(sorted(unknown))}, use `dj pack new`: it sees what is installed."
    )
