"""The marketplace: build an index, search it, install from it, and pin what a recipe uses."""
