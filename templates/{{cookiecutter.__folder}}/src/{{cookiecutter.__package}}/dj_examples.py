"""Parameters and rows for the conformance kit, beside the awkward rows that it brings."""

from dj_core import Example

EXAMPLES = [
    Example(
        "{{ cookiecutter.op }}",
        params={},
        rows=[{"text": "A row that is typical of your data."}],
    ),
]
