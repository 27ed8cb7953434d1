"""`dj schema`, which prints the JSON Schema of recipes."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout

from dj_core import Command, recipe_schema


class PrintSchema(Command):
    """Print the JSON Schema of recipes, so that an editor completes the installed ops."""

    name = "schema"

    def run(self, arguments: Namespace) -> None:
        # What a pack prints while it is imported must not end up in the file.
        with redirect_stdout(sys.stderr):
            schema = recipe_schema()
        print(json.dumps(schema, indent=1))
