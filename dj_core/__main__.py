"""`python -m dj_core` is `dj`."""

from dj_core.cli.main import console

if __name__ == "__main__":
    console()
