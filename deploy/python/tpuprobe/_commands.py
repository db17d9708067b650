"""One function for each command."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, overload

from ._decode import decode
from ._explanation import Explanation
from ._metrics import Metrics
from ._options import (
    CheckOptions,
    ExplainOptions,
    Profile,
    SliceOptions,
    SnapshotOptions,
    StacksOptions,
    StrPath,
    TopologyOptions,
    ViewOptions,
    environment,
    flags,
    root_of,
)
from ._process import run
from ._report import Report, SliceReport
from ._slice import SliceMetrics
from ._snapshot import Snapshot
from ._stacks import SliceStacks, Stacks
from ._topology import Topology

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Frequent reads of libtpu's monitoring SDK can crash the control agent.
_SDK_SECONDS = 60


class _SdkReading(NamedTuple):
    taken: float  # on the monotonic clock
    metrics: Metrics


_sdk_readings: dict[tuple[str, ...], _SdkReading] = {}


def probe(command: list[str], options: Mapping[str, object], snapshot: Snapshot | StrPath | None = None) -> bytes:
    """Runs a command on this host, or on a snapshot, and returns its JSON."""
    args = [*command, "--output=json", *flags(options)]
    if snapshot is None:
        return run(args, environment(options))
    if isinstance(snapshot, Snapshot):
        return run([*args, "--from=-"], stdin=snapshot.json.encode())
    return run([*args, f"--from={os.fspath(snapshot)}"])


def check(
    profile: Profile | None = None,
    *,
    snapshot: Snapshot | StrPath | None = None,
    on: str | None = None,
    **options: Unpack[CheckOptions],
) -> Report:
    """Judges this host, or a snapshot, by a profile: cron unless another is given.

    With on, such as "gcloud:my-tpu", it judges all those hosts, and returns a SliceReport.
    A failing host is a report and not an error: see Report.raise_for_status.
    """
    return decode(SliceReport if on else Report, probe(["check"], {"profile": profile, "on": on, **options}, snapshot))


def check_slice(
    sources: Iterable[Snapshot | StrPath] | StrPath = (),
    profile: Profile | None = None,
    *,
    on: str | None = None,
    **options: Unpack[SliceOptions],
) -> SliceReport:
    """Gives one verdict for snapshots, files or folders of them, URLs of tpuprobe serve, and the hosts of on."""
    items = [sources] if isinstance(sources, (str, os.PathLike, Snapshot)) else list(sources)
    args = ["slice", "--output=json", *flags({"profile": profile, "on": on, **options}), "--"]
    args += [os.fspath(item) for item in items if not isinstance(item, Snapshot)]
    snapshots = [item.json for item in items if isinstance(item, Snapshot)]
    if snapshots or not (items or on):
        args.append("-")
    return decode(SliceReport, run(args, stdin="\n".join(snapshots).encode()))


@overload
def metrics(*names: str, on: str, **options: Unpack[ViewOptions]) -> SliceMetrics: ...
@overload
def metrics(*names: str, snapshot: Snapshot | StrPath | None = None, **options: Unpack[ViewOptions]) -> Metrics: ...
def metrics(
    *names: str, snapshot: Snapshot | StrPath | None = None, on: str | None = None, **options: Unpack[ViewOptions]
) -> Metrics | SliceMetrics:
    """Reads the chips, their holders and their usage, or else the metrics named.

    It is safe at every step of a job: what only libtpu's SDK has is read once a
    minute, and in between keeps its earlier value and time. Give libtpu_mode to
    decide that yourself. stream() costs less. With on, it reads all those hosts, and
    leaves their SDK alone.
    """
    request = {"metric": names, **options}
    if on:
        return decode(SliceMetrics, probe([], {"on": on, "no_sdk": "libtpu_mode" not in options, **request}, snapshot))
    if snapshot is not None or "libtpu_mode" in options:
        return decode(Metrics, probe([], request, snapshot))
    key = (root_of(options), *flags(request))
    earlier = _sdk_readings.get(key)
    if earlier and time.monotonic() - earlier.taken < _SDK_SECONDS:
        return _with_sdk_values(decode(Metrics, probe([], {**request, "libtpu_mode": "off"})), earlier.metrics)
    reading = decode(Metrics, probe([], request))
    _sdk_readings[key] = _SdkReading(time.monotonic(), reading)
    return reading


def _with_sdk_values(reading: Metrics, earlier: Metrics) -> Metrics:
    if reading.chips != earlier.chips:
        return reading  # the values were another job's
    kept = {metric.name: metric for metric in earlier.metrics if metric.source == "sdk" and not metric.gap}
    merged = tuple(kept.get(metric.name, metric) if metric.gap else metric for metric in reading.metrics)
    if "hbm_usage" in kept and not reading.devices:
        reading = replace(reading, devices=earlier.devices, cores=earlier.cores)
    same_gaps = [metric.gap is None for metric in merged] == [metric.gap is None for metric in earlier.metrics]
    return replace(reading, metrics=merged, notes=earlier.notes if same_gaps else reading.notes)


def topology(*, snapshot: Snapshot | StrPath | None = None, **options: Unpack[TopologyOptions]) -> Topology:
    """Returns libtpu's version and the devices, with their coordinates."""
    return decode(Topology, probe(["topology"], options, snapshot))


def snapshot(**options: Unpack[SnapshotOptions]) -> Snapshot:
    """Reads all that the rules need, to be judged later or elsewhere."""
    output = probe(["snapshot"], options)
    return replace(decode(Snapshot, output), json=output.decode())


@overload
def stacks(*, on: str, **options: Unpack[StacksOptions]) -> SliceStacks: ...
@overload
def stacks(*pids: int, snapshot: Snapshot | StrPath | None = None, **options: Unpack[StacksOptions]) -> Stacks: ...
def stacks(
    *pids: int, snapshot: Snapshot | StrPath | None = None, on: str | None = None, **options: Unpack[StacksOptions]
) -> Stacks | SliceStacks:
    """Returns the Python stacks of the chips' holders, or of the processes named, and of their descendants.

    A process that cannot be read says why in unread. With no job, it raises Error.
    With on, it reads and compares all those hosts.
    """
    answer = probe(["stacks", *map(str, pids)], {"on": on, **options}, snapshot)
    return decode(SliceStacks, answer) if on else decode(Stacks, answer)


def explain(
    *paths: StrPath, text: str | bytes | None = None, on: str | None = None, **options: Unpack[ExplainOptions]
) -> Explanation:
    """Tells why a job died, from log files, folders or text; with none, from this host's logs.

    With on, each of those hosts reads the paths, or its own logs.
    """
    args = ["explain", "--output=json", *flags({"on": on, **options}), "--", *(os.fspath(path) for path in paths)]
    if text is None:
        return decode(Explanation, run(args))
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    return decode(Explanation, run([*args, "-"], stdin=data))
