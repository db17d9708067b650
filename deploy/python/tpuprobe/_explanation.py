"""Why a job died."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Optional

from ._report import Subjects
from ._table import Table, Tabular, advice


@dataclass(frozen=True)
class Detail:
    """Something that a message names, such as a size or a version."""

    name: str
    value: str


@dataclass(frozen=True)
class Where:
    """The frame that matters. The user's own code has no package."""

    file: str = ""
    line: int = 0
    function: str = ""
    package: str = ""
    version: str = ""


@dataclass(frozen=True)
class Event:
    """A failure in a log. One that is not known has the code "unrecognized", and no owner."""

    code: str
    summary: str = ""
    owner: Optional[str] = None
    action: Optional[str] = None
    fix: str = ""
    command: Optional[str] = None
    subjects: Subjects = field(default_factory=Subjects)
    hosts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    details: tuple[Detail, ...] = ()
    file: str = ""
    line: int = 0
    time: Optional[datetime] = None
    text: str = ""
    evidence: tuple[str, ...] = ()  # of a hang, where each group of workers stands
    where: Optional[Where] = None
    inferred: bool = False  # the owner comes from structure alone

    def _row(self, role: str) -> tuple[str, str, str, str]:
        place = f"{self.file}:{self.line}  " if self.file else ""
        lines = [self.summary, *(self.evidence or [place + self.text]), *self.notes, *advice(self.fix, self.command)]
        return role, ", ".join(map(str, self.subjects.workers)), self.owner or "", "\n".join(filter(None, lines))


@dataclass(frozen=True)
class Unread:
    """An input that could not be read to its end."""

    file: str
    reason: str


@dataclass(frozen=True)
class Step:
    """The last step that a training loop reported."""

    step: int = 0
    time: Optional[datetime] = None


@dataclass(frozen=True)
class Attempt:
    """One run of the job. Its outcome is "finished", "failed", "hung", "stopped" or "no-end"."""

    outcome: str = "no-end"
    cause: Optional[Event] = None
    last_step: Optional[Step] = None


@dataclass(frozen=True)
class Explanation(Tabular):
    """How the last attempt ended, its first failure if there was one, and those that followed from it."""

    cause: Optional[Event] = None
    followed: tuple[Event, ...] = ()
    earlier: tuple[Event, ...] = ()  # the causes of the other attempts
    survived: tuple[Event, ...] = ()  # after which the job went on
    unread: tuple[Unread, ...] = ()
    outcome: str = "no-end"
    last_step: Optional[Step] = None
    attempts: tuple[Attempt, ...] = ()  # oldest first
    suspect: Optional[Event] = None  # the last serious warning of logs that just end
    notes: tuple[str, ...] = ()

    def _table(self) -> Table:
        rows = [self.cause._row("CAUSE"), *(event._row("THEN") for event in self.followed)] if self.cause else []
        if self.suspect:
            rows.append(self.suspect._row("SUSPECT"))
        step = f" after step {self.last_step.step}" if self.last_step else ""
        title = f"{self.outcome}{step}: {self.cause.code if self.cause else 'no failure is logged'}"
        notes = [*self.notes, *(f"not read: {unread.file}: {unread.reason}" for unread in self.unread)]
        return Table(title, ("", "workers", "owner", "event"), rows, notes)
