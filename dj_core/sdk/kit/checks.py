"""Lists the conformance checks, and runs them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from dj_core.contracts.errors import UsageError, describe_error, did_you_mean
from dj_core.contracts.secrets import may_hold_secrets
from dj_core.packs.classes import forget_modules
from dj_core.runtime.tracebacks import place_in_pack
from dj_core.sdk.examples import Example, examples_of, format_examples_of
from dj_core.sdk.kit import call_checks, format_checks, op_checks, pack_checks
from dj_core.sdk.kit.format_subject import FormatSubject, formats_of
from dj_core.sdk.kit.offline import offline
from dj_core.sdk.kit.subject import ExampleCache, Subject
from dj_core.sdk.kit.target import Target
from dj_core.sdk.kit.verdicts import Failed, Skipped, Verdict


class Check(NamedTuple):
    name: str
    of: type[Target] | type[Subject] | type[FormatSubject]
    run: Callable[[Any], str | None]
    after: str | None = None
    """The check that must pass for this one to mean anything."""
    concerns: Callable[[Any], bool] | None = None
    """Whether it applies to an op's class, or to a format. Without this, it applies to all."""


CHECKS = (
    Check("imports", Target, pack_checks.imports),
    Check("entry-points", Target, pack_checks.entry_points, "imports"),
    Check("manifest", Target, pack_checks.manifest, "imports"),
    Check("wheel", Target, pack_checks.wheel),
    Check("runs", Subject, op_checks.runs),
    Check("reads", Subject, op_checks.reads, "runs"),
    Check("writes", Subject, op_checks.writes, "runs"),
    Check("shares", Subject, op_checks.shares, "runs"),
    Check("input-unchanged", Subject, op_checks.input_unchanged, "runs"),
    Check("shared-unchanged", Subject, op_checks.shared_unchanged, "runs"),
    Check("fused", Subject, op_checks.fused, "runs"),
    Check("forms", Subject, op_checks.forms, "runs"),
    Check("batch-size", Subject, op_checks.batch_size, "runs"),
    Check("row-order", Subject, op_checks.row_order, "runs"),
    Check("empty", Subject, op_checks.empty, "runs"),
    Check("pickling", Subject, op_checks.pickling, "runs"),
    Check("resources", Subject, op_checks.resources, "runs"),
)
CALL_CHECKS = (
    Check("awaiting", Subject, call_checks.awaiting, "runs", call_checks.is_async),
    Check("caching", Subject, call_checks.caching, "runs", call_checks.is_cached),
    Check("secrets", Subject, call_checks.secrets, "runs", may_hold_secrets),
)
FORMAT_CHECKS = (
    Check("answers", FormatSubject, format_checks.answers),
    Check("writing", FormatSubject, format_checks.writing, "answers", FormatSubject.has_writer),
    Check("reading", FormatSubject, format_checks.reading, "answers", FormatSubject.has_reader),
    Check("pieces", FormatSubject, format_checks.pieces, "reading", FormatSubject.has_reader),
    Check("parts", FormatSubject, format_checks.parts, "writing", FormatSubject.has_writer),
    Check("edits", FormatSubject, format_checks.edits, "writing", FormatSubject.has_writer),
    Check("shards", FormatSubject, format_checks.shards, "writing", FormatSubject.has_writer),
    Check("round-trip", FormatSubject, format_checks.round_trip, "reading", FormatSubject.has_both),
)

# These checks record what the op does, so they can often tell why it does not run.
_DIAGNOSTIC = ("reads", "writes", "shares", "input-unchanged", "shared-unchanged")


class CheckSuite:
    """Runs the checks of a pack, an op or a format. Each runs once, when it is first asked for."""

    def __init__(
        self, label: str, checked: Target | Subject | FormatSubject, download: bool = False
    ) -> None:
        self.label = label
        self.checked = checked
        concerned = checked.classes_used if isinstance(checked, Subject) else [checked]
        self.checks = {
            check.name: check
            for check in (*CHECKS, *CALL_CHECKS, *FORMAT_CHECKS)
            if isinstance(checked, check.of)
            if check.concerns is None or any(map(check.concerns, concerned))
        }
        self._download = download
        self._verdicts: dict[str, Verdict] = {}

    def verdict(self, name: str) -> Verdict:
        if name not in self._verdicts:
            self._verdicts[name] = self._judge(self.checks[name])
        return self._verdicts[name]

    def _judge(self, check: Check) -> Verdict:
        if check.after is None or (earlier := self.verdict(check.after)).status == "passed":
            return self._run(check)
        if earlier.status == "skipped":
            return Verdict(self.label, check.name, "skipped", earlier.message)
        made = "rows" in vars(self.checked)
        if made and check.name in _DIAGNOSTIC and (own := self._run(check)).status == "failed":
            return own
        return Verdict(self.label, check.name, "skipped", f"the check '{check.after}' failed")

    def _run(self, check: Check) -> Verdict:
        try:
            # What an op prints must not mix with the verdicts.
            with redirect_stdout(sys.stderr), nullcontext() if self._download else offline():
                return Verdict(self.label, check.name, "passed", check.run(self.checked) or "")
        except Skipped as reason:
            return Verdict(self.label, check.name, "skipped", str(reason))
        except Failed as failure:
            return Verdict(self.label, check.name, "failed", str(failure))
        except (Exception, SystemExit) as error:
            place = place_in_pack(error.__cause__ or error)
            problem = f"{self.label} stops the check: {describe_error(error)}."
            failure_ = Failed(problem, f"see {place}" if place else "mend that, and check again")
            return Verdict(self.label, check.name, "failed", str(failure_))


class Kit:
    """Checks one pack. Close it to remove the files that the checks made."""

    def __init__(self, reference: str | Path, download: bool = False) -> None:
        self._scratch = TemporaryDirectory(prefix="dj-check-")
        self._download = download
        try:
            self.target = Target.find(reference, Path(self._scratch.name))
        except BaseException:
            self._scratch.cleanup()
            raise

    def close(self) -> None:
        if self.target.package_folder.is_relative_to(self.target.scratch):
            forget_modules(self.target.package_folder.name)
        self._scratch.cleanup()

    @cached_property
    def suites(self) -> list[CheckSuite]:
        """The suite for the pack as a whole, then one for each example of each class and format."""
        package, example_cache = self.target.package_folder.name, ExampleCache(self.target.scratch)
        found = [CheckSuite(self.target.name, self.target, self._download)]
        try:
            classes, examples = self.target.classes, examples_of(package)
        except UsageError:
            # The check `imports` reports it.
            return found
        for cls in classes:
            own = [e for e in examples if e.name == cls.entry_name] or [Example(cls.entry_name)]
            for number, example in enumerate(own, start=1):
                label = f"{cls.entry_name}[{number}]" if len(own) > 1 else cls.entry_name
                subject = Subject(label, cls, example, example_cache)
                found.append(CheckSuite(label, subject, self._download))
        with redirect_stdout(sys.stderr), offline():
            formats = list(formats_of(self.target, format_examples_of(package), example_cache))
        for format in formats:
            same = [other for other in formats if other.name == format.name]
            suffix = f"[{same.index(format) + 1}]" if len(same) > 1 else ""
            found.append(CheckSuite(f"{format.name}{suffix} format", format, self._download))
        return found

    def verdicts(self, only: Sequence[str] = ()) -> Iterator[list[Verdict]]:
        """Yield each suite's verdicts. If `only` names ops or formats, check just those."""
        names = [suite.checked.name for suite in self.suites]
        for name in only:
            if name not in names and len(names) > 1:
                raise UsageError(f"{names[0]} has no '{name}'.{did_you_mean(name, names)}")
        for suite in self.suites:
            if not only or len(names) == 1 or suite.checked.name in only:
                yield [suite.verdict(name) for name in suite.checks]
