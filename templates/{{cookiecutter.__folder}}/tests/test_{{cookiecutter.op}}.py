{%- set kind = cookiecutter.kind -%}
{%- set class = cookiecutter.__class -%}
{%- set stem = cookiecutter.op.removesuffix("_" ~ kind) -%}
{%- set units = [] -%}
{%- set on_text = [] -%}
{%- for name in cookiecutter.__shares.split() -%}
  {%- set _ = units.append(cookiecutter._inter_vars[name].unit) -%}
  {%- if "text_key" in cookiecutter._inter_vars[name].fields | default([]) | map(attribute=0) -%}
    {%- set _ = on_text.append(name) -%}
  {%- endif -%}
{%- endfor -%}
{%- set shares = units | length > 0 -%}
{%- set unit = units[0] if shares else "distinct_characters" -%}
from dj_core import {{ "Filter, Pipeline, Row, Shared, Stats" if kind == "inter-var" else "Pipeline" }}

from {{ cookiecutter.__package }}.{{ cookiecutter.op }} import {{ class }}

ROWS = [
    {"text": "The tide turns twice a day.\n\nThe harbour follows it."},
    {"text": " buy now \n buy now "},
]

{% if kind == "filter" %}
def test_it_keeps_the_rows_that_are_in_range() -> None:
    op = {{ class }}()
    result = Pipeline([op]).process(ROWS)
    assert result.rows == ROWS

    highest = max(stats["{{ stem }}_{{ unit }}"] for stats in result.stats)
    stricter = op.replace(min_{{ unit }}=highest + 1)
    assert Pipeline([stricter]).process(ROWS).rows == []
{%- elif kind == "mapper" and shares %}
def test_it_adds_a_field_and_keeps_the_text() -> None:
    op = {{ class }}(output_key="found")
    rows = Pipeline([op]).process(ROWS).rows
    assert [row["text"] for row in rows] == [row["text"] for row in ROWS]
    assert all("{{ unit }}" in row["found"] for row in rows)
{%- elif kind == "mapper" %}
def test_it_trims_each_line() -> None:
    op = {{ class }}()
    assert Pipeline([op]).process(ROWS).rows == [ROWS[0], {"text": "buy now\nbuy now"}]
{%- elif kind == "deduplicator" and (on_text or not shares) %}
def test_it_keeps_the_first_of_each() -> None:
    op = {{ class }}()
    assert Pipeline([op]).process(ROWS + ROWS).rows == ROWS
{%- elif kind == "deduplicator" %}
def test_rows_without_content_are_no_duplicates() -> None:
    op = {{ class }}()
    assert Pipeline([op]).process(ROWS + ROWS).rows == ROWS + ROWS
{%- else %}
class Count(Filter):
    parts = Shared({{ class }})

    def compute_stats(self, row: Row) -> Stats:
        return {"count": len(row[self.parts])}

    def keep(self, stats: Stats) -> bool:
        return True


def test_two_ops_share_one_value() -> None:
    result = Pipeline([Count(), Count()]).process(ROWS)
    assert [stats["count"] for stats in result.stats] == {{ [units | length] * 2 if shares else [2, 1] }}
    assert result.report.inter_vars["{{ cookiecutter.op }}"].computed == len(ROWS)
{%- endif %}
