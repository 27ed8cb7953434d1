{% raw -%}
name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # dj-fusion is not on PyPI. Set the repository variable DJ_SOURCES to its git or wheel URL,
      # followed by those of the packs that this one builds on.
      - name: Install dj-fusion and the tools
        env:
          DJ_SOURCES: ${{ vars.DJ_SOURCES }}
        run: |
          read -ra sources <<< "${DJ_SOURCES:?Set this repository variable to the URL of dj-fusion.}"
          pip install "${sources[@]}" editables hatchling mypy pytest ruff
      # With --no-index no pack's name is looked up on PyPI. Add your libraries to the line above.
      - run: pip install --no-index --no-build-isolation -e .
      - run: ruff check .
      - run: mypy
      - run: pytest
{%- endraw %}
