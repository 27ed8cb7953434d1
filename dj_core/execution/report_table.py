"""Lays out a report as a table, for the terminal and for notebooks."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dj_core.execution.html_tables import escaped, html_table

if TYPE_CHECKING:
    from dj_core.execution.report import Report, TimeReport

_Line = tuple[str, dict[str, int], float]
_PART_NAMES = {"set_up": "setting up", "dataset_step": "storing and deciding"}
_SHORTEST_SET_UP_SECONDS = 0.1


def report_table(report: "Report") -> tuple[list[str], list[list[str]]]:
    """Returns the header and the rows. The seconds and the shares add up to the last row's."""
    lines = list(_lines(report))
    columns = ["rows_in", "dropped", "changed"]
    columns += [name for name in ("added", "failed") if any(it[1].get(name) for it in lines)]
    times = [seconds for _, _, seconds in lines]
    hundredths, shares = _apportioned(times, round(report.seconds * 100)), _apportioned(times, 100)
    rows = [
        [
            name,
            *(f"{counts[column]:,}" if column in counts else "" for column in columns),
            f"{part / 100:.2f}",
            f"{share}%",
        ]
        for (name, counts, _), part, share in zip(lines, hundredths, shares, strict=True)
    ]
    rows.append(["total", *[""] * len(columns), f"{sum(hundredths) / 100:.2f}", f"{sum(shares)}%"])
    return ["op", *(name.replace("_", " ") for name in columns), "seconds", "share"], rows


def report_html(report: "Report") -> str:
    failed = f", {report.rows_failed:,} failed" if report.rows_failed else ""
    target = f": {report.outputs[0]}" if report.outputs else ""
    rows = f"{report.rows_in:,} rows in, {report.rows_out:,} out{failed}"
    cut = "<p>An input file breaks off.</p>" if report.truncated else ""
    title = f"{rows}, in {report.seconds:.1f} s{target}"
    return f"<p>{escaped(title)}</p>{cut}{html_table(*report_table(report))}"


def _lines(report: "Report") -> Iterator[_Line]:
    by_node: defaultdict[int | None, list[TimeReport]] = defaultdict(list)
    for part in report.times:
        by_node[part.index].append(part)
    outside = defaultdict(float, {part.kind: part.seconds for part in by_node[None]})
    nodes: list[Any] = [*report.ops, *report.blocks]
    for node in sorted(nodes, key=lambda node: node.index):
        # A set-up that takes no time to speak of is not worth a line.
        apart = [
            part
            for part in by_node[node.index]
            if part.kind != "op"
            if part.kind != "set_up" or part.seconds > _SHORTEST_SET_UP_SECONDS
        ]
        own = sum(part.seconds for part in by_node[node.index] if part not in apart)
        yield node.name, vars(node), own
        yield from (
            (f"+ {part.name or _PART_NAMES[part.kind]}", {}, part.seconds) for part in apart
        )
    yield "read", _counts(report.rows_in, report.failed_reading), outside["read"]
    failed = report.failed_writing
    yield "write", _counts(report.rows_out + failed, failed), outside["write"]
    if outside["probe"]:
        yield "set-up and probe", {}, outside["probe"]
    yield "the rest", {}, outside["other"]


def _counts(rows_in: int, failed: int) -> dict[str, int]:
    return {"rows_in": rows_in, "failed": failed}


def _apportioned(weights: list[float], total: int) -> list[int]:
    """Returns whole numbers in these proportions that add up to `total`, by largest remainder."""
    exact = [weight * total / (sum(weights) or 1) for weight in weights]
    whole = list(map(int, exact))
    by_remainder = sorted(range(len(exact)), key=lambda at: whole[at] - exact[at])
    for at in by_remainder[: round(sum(exact)) - sum(whole)]:
        whole[at] += 1
    return whole
