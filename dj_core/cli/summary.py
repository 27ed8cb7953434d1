"""The closing table of a run."""

from pathlib import Path

from dj_core.cli.table import format_table
from dj_core.contracts.terminal import printable
from dj_core.execution.ledger import ERRORS, TRACEBACKS
from dj_core.execution.report import Report, counters_text
from dj_core.execution.report_table import report_table


def summarize(report: Report) -> str:
    lines = [format_table(*report_table(report)), ""]
    lines += [
        f"{name}: computed for {shared.computed:,} rows, reused for {shared.reused:,}"
        for name, shared in report.inter_vars.items()
    ]
    lines += [f"{op.name}: {counters_text(op.counters)}" for op in report.ops if op.counters]
    resumed = f" ({report.rows_resumed:,} resumed)" if report.rows_resumed else ""
    target = f": {report.outputs[0]}" if report.outputs else ""
    lines.append(
        f"{report.rows_in:,} rows in{resumed}, {report.rows_out:,} out, "
        f"in {report.seconds:.1f} s{target}"
    )
    if report.splits:
        lines.append(", ".join(f"{name}: {rows:,}" for name, rows in report.splits.items()))
    if report.records_skipped:
        lines.append(f"{report.records_skipped:,} other records of the input were passed over.")
    if report.rows_failed:
        rate = report.rows_failed / max(report.rows_in, 1)
        verdict = (
            ", which is above max_error_rate" if report.exit_status and not report.truncated else ""
        )
        errors = Path(report.work_dir, ERRORS)
        lines.append(f"{report.rows_failed:,} failed ({rate:.1%}){verdict}: see {errors}")
    if report.tracebacks:
        lines.append(
            f"The first traceback of each kind of error is in {Path(report.work_dir, TRACEBACKS)}"
            "; `dj run --debug` stops at the first error."
        )
    if "array" in report.resources:
        lines.append(f"To add up the array's tasks: dj report {Path(report.work_dir).parent}")
    if report.truncated:
        lines.append("An input file breaks off; only the rows before the cut were read.")
    return printable("\n".join(lines))
