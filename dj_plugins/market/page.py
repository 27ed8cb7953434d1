"""Renders an index's page: one file that needs no server, and is readable without scripts."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from dj_plugins.market.catalogue import Release, latest
from dj_plugins.market.fusing import Fusing
from dj_plugins.market.installed import ENGINE, installed_packs
from dj_plugins.market.matching import Searchable
from dj_plugins.market.releases import release_of_pack
from dj_plugins.market.requirements import Missing, grouped_requirements

_ASSETS = Path(__file__).with_name("assets")
_MAX_PARTNERS = 40


def render_page(
    title: str, releases: Sequence[Release], missing: Mapping[str, list[Missing]]
) -> str:
    packs = sorted(latest(releases), key=lambda pack: pack.name != ENGINE)
    names = {pack.name for pack in packs}
    engine = [] if ENGINE in names else [release_of_pack(installed_packs()[ENGINE])]
    fusing = Fusing([*packs, *engine])
    members = [m for pack in packs for m in (*pack.ops.values(), *pack.inter_vars.values())]
    defined = {name for pack in packs for name in pack.inter_vars}
    versions = defaultdict[str, dict[str, None]](dict)
    for release in releases:
        versions[release.name][release.version] = None
    script, style = ((_ASSETS / name).read_text("utf-8") for name in ("page.js", "page.css"))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        title=title,
        packs=packs,
        listed=names,
        engine=ENGINE,
        versions=versions,
        requirements={pack.name: grouped_requirements(pack, names) for pack in packs},
        missing=missing,
        kinds=sorted({member.kind for member in members}),
        inter_vars=sorted(defined.union(*map(fusing.used_by, members))),
        fusing=fusing,
        searchable=Searchable.of,
        max_partners=_MAX_PARTNERS,
        script=script,
        style=style,
        policy=f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}",
    )


def _source(content: str) -> str:
    """Return the hash by which the content security policy allows an inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
