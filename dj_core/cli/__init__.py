"""The dj command, one module for each subcommand."""
