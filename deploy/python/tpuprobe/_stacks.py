"""Where a job's threads are."""

from dataclasses import dataclass
from typing import Optional

from ._metrics import Gap
from ._table import Table, Tabular


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} {self.function}"


@dataclass(frozen=True)
class Thread:
    """Its state is running, waiting, disk-sleep, stopped or ended. Its frames are innermost first."""

    id: int
    name: str
    state: str
    frames: tuple[Frame, ...] = ()
    main: bool = False
    call: Optional[str] = None  # the system call that it is in
    path: Optional[str] = None  # the file that the call is about
    gil: bool = False
    partial: bool = False  # it runs, and its innermost calls changed too fast to read
    unread: Optional[Gap] = None


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    python: str  # its version, or "" if it is not known to be Python
    threads: tuple[Thread, ...] = ()
    name: str = ""
    holder: bool = False
    unread: Optional[Gap] = None


@dataclass(frozen=True)
class Stacks(Tabular):
    """A job's processes, each parent before its children."""

    processes: tuple[Process, ...]

    def _table(self) -> Table:
        rows = [
            (str(p.pid), t.name, t.state, str(t.frames[0]) if t.frames else "")
            for p in self.processes
            for t in p.threads
        ]
        notes = tuple(f"{p.pid}: {p.unread.detail}" for p in self.processes if p.unread)
        return Table("Python stacks", ("pid", "thread", "state", "innermost frame"), rows, notes)


@dataclass(frozen=True)
class HostStacks:
    """One host's processes, or in error why there are none."""

    name: str
    processes: tuple[Process, ...] = ()
    worker: Optional[int] = None
    error: Optional[str] = None


@dataclass(frozen=True)
class SliceStacks(Tabular):
    """Where the job stands on each host. The suspects are the names of those that hold up the others."""

    summary: str
    hosts: tuple[HostStacks, ...]
    details: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    moving: bool = False  # most hosts stood elsewhere a moment later
    where: Optional[Frame] = None  # of the suspects, or else of most hosts

    def _table(self) -> Table:
        rows = [(h.name, "suspect" if h.name in self.suspects else "", h.error or "") for h in self.hosts]
        return Table(self.summary, ("host", "blame", "error"), rows, self.details)
