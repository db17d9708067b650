"""Turns keyword arguments into flags. The binary validates them."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, Union

StrPath = Union[str, "os.PathLike[str]"]
Duration = Union[float, str]  # seconds, or text such as "2m"
Profile = Literal["readiness", "preflight", "cron"]

_DURATIONS = ("timeout", "wait", "since", "observe", "stacks")


class HostOptions(TypedDict, total=False):
    """Where to look."""

    root: StrPath
    metrics_addr: str | Sequence[str]
    libtpu: StrPath
    libtpu_mode: Literal["isolated", "off"]
    python: StrPath
    metadata: bool
    timeout: Duration


class OnOptions(TypedDict, total=False):
    """How to reach the hosts that on= names."""

    on_flags: str
    sudo: bool
    parallel: int


class ViewOptions(HostOptions, OnOptions, total=False):
    config: StrPath


class TopologyOptions(HostOptions, total=False):
    active: bool


class SnapshotOptions(HostOptions, total=False):
    stacks: bool | Duration
    pid: int | Sequence[int]


class StacksOptions(OnOptions, total=False):
    root: StrPath
    timeout: Duration


class PolicyOptions(TypedDict, total=False):
    """How to judge."""

    config: StrPath
    skip: str | Sequence[str]
    require: str | Sequence[str]
    expect_chips: int
    min_cores: int


class SliceOptions(PolicyOptions, OnOptions, total=False):
    pass


class CheckOptions(TopologyOptions, SliceOptions, total=False):
    wait: Duration
    active_hbm: str


class ExplainOptions(OnOptions, total=False):
    root: StrPath
    config: StrPath
    since: Duration


def flags(options: Mapping[str, object]) -> list[str]:
    """Returns --expect-chips=4 for expect_chips=4. A list repeats the flag, and None leaves it out."""
    args = []
    for name, option in options.items():
        for value in option if isinstance(option, (list, tuple, set, frozenset)) else [option]:
            if isinstance(value, bool):
                value = str(value).lower()
            elif isinstance(value, os.PathLike):
                value = os.fsdecode(value)
            elif isinstance(value, (int, float)) and name in _DURATIONS:
                value = f"{value:f}s"
            if value is not None:
                args.append(f"--{name.replace('_', '-')}={value}")
    return args


def root_of(options: Mapping[str, object]) -> str:
    root = options.get("root") or os.environ.get("TPUPROBE_ROOT", "")
    return os.fsdecode(root) if isinstance(root, os.PathLike) else str(root)


def environment(options: Mapping[str, object]) -> dict[str, str]:
    """Returns the child's variables, which have it judge the packages that this interpreter would import."""
    env = os.environ.copy()
    if options.get("on") or options.get("python") or env.get("TPUPROBE_PYTHON") or not sys.executable:
        return env
    if not os.path.lexists(root_of(options) + sys.executable):
        return env  # the host under the root is another, with an interpreter of its own
    env["TPUPROBE_PYTHON"] = sys.executable
    # Only sys.path knows of python -I, and of what the program or its launcher has added.
    env["PYTHONPATH"] = os.pathsep.join(os.path.abspath(folder) for folder in sys.path if os.path.isdir(folder or "."))
    if sys.flags.no_user_site:
        env["PYTHONNOUSERSITE"] = "1"
    return env
