"""Names the entry-point groups and the manifest file by which packs are found."""

import re
from typing import Final

ENGINE: Final = "dj-fusion"
MANIFEST: Final = "dj_manifest.json"

OPS: Final = "dj.ops"
OLD_OP_NAMES: Final = "dj.old_op_names"
INTER_VARS: Final = "dj.inter_vars"
SHARES: Final = "dj.shares."
HOOKS: Final = "dj.hooks"
COMMANDS: Final = "dj.commands"
SETTINGS: Final = "dj.settings"


def canonical_name(name: str) -> str:
    """Normalise a distribution's name as PEP 503 does.

    `packaging.utils` has the same function, but importing it would slow `dj --help` down.
    """
    return re.sub(r"[-_.]+", "-", name).lower()


def package_of(target: str) -> str:
    """Return the top-level package of an entry point's `module:attribute`."""
    return target.partition(":")[0].partition(".")[0].strip()
