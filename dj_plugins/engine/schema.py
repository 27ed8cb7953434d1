"""`dj schema`, which prints the JSON Schema of recipes."""

import json
from argparse import Namespace

from dj_core import Command, recipe_schema


class PrintSchema(Command):
    """Print the JSON Schema of recipes, so that an editor completes the installed ops."""

    name = "schema"

    def run(self, arguments: Namespace) -> None:
        print(json.dumps(recipe_schema(), indent=1))
