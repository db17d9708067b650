"""Verdicts."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Optional

from ._errors import Error
from ._table import Table, Tabular, advice

Status = Literal["pass", "skip", "warn", "fail", "unknown"]


@dataclass(frozen=True)
class Subjects:
    """What a finding concerns."""

    chips: tuple[str, ...] = ()  # PCI addresses
    pids: tuple[int, ...] = ()
    workers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Silence:
    """The entry of the config that keeps a finding from counting."""

    reason: str = ""
    until: Optional[datetime] = None


@dataclass(frozen=True)
class Result:
    """What one rule found. Branch on code, owner and action: the text may change."""

    rule: str
    status: Status
    summary: str
    evidence: tuple[str, ...] = ()
    fix: str = ""
    code: Optional[str] = None
    owner: Optional[str] = None
    action: Optional[str] = None
    command: Optional[str] = None
    subjects: Subjects = Subjects()
    silenced: Optional[Silence] = None
    notable: bool = False  # a pass or a skip that a reader needs to see
    remembered: bool = False  # an earlier check found it, and its rule has not been checked since

    def _row(self) -> tuple[str, str, str]:
        status = self.status.upper() + (" (silenced)" if self.silenced else "")
        return status, self.rule, "\n".join([self.summary, *self.evidence, *advice(self.fix, self.command)])


@dataclass(frozen=True)
class Report(Tabular):
    """The verdict on one host. It is true when it is ok."""

    status: Status
    profile: str
    results: tuple[Result, ...]
    hostname: str = ""
    accelerator: str = ""
    time: Optional[datetime] = None
    lead_rule: Optional[str] = field(default=None, metadata={"key": "lead"})
    owner: Optional[str] = None
    action: Optional[str] = None
    unchecked: tuple[str, ...] = ()  # the rules that apply to the host, and lacked their evidence

    @property
    def ok(self) -> bool:
        """Whether the command would exit 0: on a pass or a warning."""
        return self.status in ("pass", "warn")

    def __bool__(self) -> bool:
        return self.ok

    @property
    def findings(self) -> tuple[Result, ...]:
        """The results that neither passed nor were skipped."""
        return tuple(result for result in self.results if result.status not in ("pass", "skip"))

    @property
    def lead(self) -> Optional[Result]:
        """The one result that explains a verdict other than a pass."""
        return next((result for result in self.results if result.rule == self.lead_rule), None)

    def result(self, rule: str) -> Result:
        """Returns a rule's result, or raises KeyError if it did not run."""
        return {result.rule: result for result in self.results}[rule]

    def raise_for_status(self, *, strict: bool = False) -> None:
        """Raises CheckFailed unless the report is ok; with strict, on a warning too."""
        if not self.ok or (strict and self.status == "warn"):
            raise CheckFailed(self)

    def flat(self, prefix: str = "tpu/") -> dict[str, float]:
        """Returns the verdict as numbers, for wandb.log or TensorBoard."""
        counts = Counter(result.status for result in self.findings if not result.silenced)
        numbers = {"ok": self.ok, "failed": counts["fail"], "warned": counts["warn"], "unknown": counts["unknown"]}
        return {f"{prefix}health/{name}": float(number) for name, number in numbers.items()}

    def _table(self) -> Table:
        counts = ", ".join(f"{n} {status}" for status, n in Counter(r.status for r in self.results).items())
        title = f"{self.accelerator or self.hostname or 'host'}, {self.profile}: {self.status.upper()} ({counts})"
        if self.unchecked:
            title += f". Not checked: {', '.join(self.unchecked)}"
        shown = [*self.findings, *(r for r in self.results if r.notable)] if self.findings else self.results
        return Table(title, ("status", "rule", "finding"), [result._row() for result in shown])


@dataclass(frozen=True)
class SliceReport(Report):
    """The verdict on all hosts of a slice."""

    hosts: int = 0  # those that gave a snapshot
    unanswered: tuple[str, ...] = ()  # the Ray nodes that gave none


class CheckFailed(Error):
    """A report that is not ok."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)  # as the one argument, it survives pickling
        self.report = report

    def __str__(self) -> str:
        lead = self.report.lead
        if lead is None:
            return str(self.report)
        return "\n".join([f"{lead.rule}: {lead.summary}", *advice(lead.fix, lead.command)])
