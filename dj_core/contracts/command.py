"""The base class of the `dj` commands that packs add."""

from argparse import ArgumentParser, Namespace
from typing import ClassVar


class Command:
    """Derive from this to add a command to `dj` or to `dj pack`. Its docstring is its help.

    `dj pack sync` registers every subclass in a pack. The class is imported only when its command
    is run or asked for its `--help`.
    """

    name: ClassVar[str]
    """What the user types after `dj`, such as `count` or `pack audit`."""

    abstract: ClassVar[bool] = False
    """Set it on a base class, so that the class is not registered. Subclasses do not inherit it."""

    takes_overrides: ClassVar[bool] = False
    """Whether unknown `--KEY VALUE` pairs go into `arguments.overrides`, for `load_recipe`."""

    takes_recipe: ClassVar[bool] = False
    """Whether it takes a recipe and overrides as `dj run` does. The path is `arguments.recipe`."""

    @classmethod
    def summary(cls) -> str:
        """Return the first paragraph of the docstring, which `dj --help` lists."""
        return " ".join((cls.__doc__ or "").strip().partition("\n\n")[0].split())

    def add_arguments(self, parser: ArgumentParser) -> None:
        """Add the command's own arguments to its parser."""

    def run(self, arguments: Namespace) -> int | None:
        """Do the work and return the exit status. `None` means 0, and a `DjError` is printed."""
        raise NotImplementedError(f"the command '{self.name}' needs run()")
