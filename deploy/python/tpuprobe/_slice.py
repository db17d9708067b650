"""A reading of all hosts of a slice."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Optional

from ._metrics import Metrics
from ._report import SliceReport
from ._table import Table, Tabular


@dataclass(frozen=True)
class Load:
    """How busy some chips are."""

    duty_cycle_ratio: Optional[float] = None
    hbm_used_bytes: Optional[float] = None
    hbm_total_bytes: Optional[float] = None

    def _numbers(self, suffix: str = "") -> dict[str, float]:
        values = {name: getattr(self, name) for name in Load.__dataclass_fields__}
        return {name + suffix: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class SliceHost(Load):
    """One host. Where metrics() was given names, it has only its name, and a view or an error."""

    name: str = ""
    worker: Optional[int] = None
    contact: str = ""  # connecting, answering or silent
    job: str = ""
    status: str = ""
    problem: str = ""
    differs: bool = False
    view: Optional[Metrics] = None
    error: str = ""

    def _row(self) -> tuple[str, ...]:
        duty = "" if self.duty_cycle_ratio is None else f"{self.duty_cycle_ratio:.0%}"
        return self.name, duty, self.job, self.problem or self.error or str(self.view or "")


@dataclass(frozen=True)
class SliceMetrics(Tabular):
    """One reading of a slice."""

    hosts: tuple[SliceHost, ...] = ()
    time: Optional[datetime] = None
    totals: Load = Load()
    health: Optional[SliceReport] = None  # once every host has answered or failed

    def flat(self, prefix: str = "tpu/") -> dict[str, float]:
        """Returns every known number under a key such as tpu/duty_cycle_ratio/w0, for wandb.log or TensorBoard."""
        numbers = self.totals._numbers()
        for host in self.hosts:
            numbers.update(host._numbers(f"/{host.name}"))
            if host.view:
                numbers.update({f"{name}/{host.name}": value for name, value in host.view.flat("").items()})
        return {prefix + name: value for name, value in numbers.items()}

    def _table(self) -> Table:
        title = f"{len(self.hosts)} hosts" + (f": {self.health.status.upper()}" if self.health is not None else "")
        return Table(title, ("host", "duty", "job", "finding"), [host._row() for host in self.hosts])
