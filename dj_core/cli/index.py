"""`dj index`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dj_core.contracts.terminal import printable


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    help = "write a static site from a folder of wheels, running none of their code"
    build = actions.add_parser("build", help=help, allow_abbrev=False)
    build.add_argument("wheels", type=Path, metavar="WHEEL_DIR", help="every wheel to offer")
    build.add_argument("--out", type=Path, required=True, metavar="SITE", help="the site's folder")
    build.add_argument("--title", default="dj-fusion packs", help="the page's heading")


def main(arguments: Namespace, overrides: list[str]) -> int:
    from dj_core.sdk.market.site import build_site

    catalogue = build_site(arguments.wheels, arguments.out, arguments.title)
    packs = len({release.name for release in catalogue.packs})
    wheels = len(catalogue.packs) + len(catalogue.libraries)
    print(printable(f"Wrote {arguments.out}: {packs} pack(s), {wheels} wheel(s)."))
    return 0
