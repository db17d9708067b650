"""Runs the binary from a process that may hold chips, have threads, and fork."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import subprocess
import sysconfig
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from ._errors import Error

log = logging.getLogger("tpuprobe")

_GRACE_SECONDS = 5

# A fork copies our ends of the children's pipes. A data loader's worker would
# hold them open for hours, and a child would never see the end of its input.
# So no fork happens while a pipe opens or an input closes, and a fork gives up its copies.
_no_fork = threading.RLock()
_children: set[subprocess.Popen[bytes]] = set()


def _disown_children() -> None:
    for child in _children:
        child.returncode = 0  # keeps Popen from signalling or waiting for it
        for pipe in (child.stdin, child.stdout, child.stderr):
            if pipe:
                pipe.close()
    _children.clear()
    _no_fork.release()


os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_disown_children)


def find_binary() -> str:
    """Returns the binary that was installed with this module, or else the one on the path."""
    site = Path(__file__).absolute().parent.parent
    folders = [site / "bin"]  # pip install --target
    if site.match("lib*/python*/*-packages"):
        folders.append(site.parents[2] / "bin")
    path = os.pathsep.join([*map(str, folders), sysconfig.get_path("scripts"), *os.get_exec_path()])
    binary = shutil.which("tpuprobe", path=path)
    if not binary:
        raise Error(f"the tpuprobe binary is neither installed with {site / 'tpuprobe'} nor on the path")
    return binary


def start(
    args: Sequence[str],
    env: Mapping[str, str] | None,
    *,
    stdin: int = subprocess.DEVNULL,
    stderr: int = subprocess.PIPE,
) -> subprocess.Popen[bytes]:
    """Starts the binary. The caller must pass the result to stop."""
    binary = find_binary()
    # A job inherits the shell's target, and a call with no on= still means this host.
    env = {name: value for name, value in (os.environ if env is None else env).items() if name != "TPUPROBE_ON"}
    with _no_fork:
        try:
            child = subprocess.Popen(
                [binary, *args],
                env=env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=0,  # a buffer has a lock, which a fork may find held
                close_fds=True,  # or the child would hold the job's chips too
                start_new_session=True,  # an interrupted notebook cell must not end a stream
            )
        except OSError as error:
            raise Error(f"cannot run {binary}: {error.strerror}") from error
        _children.add(child)
    return child


def end(child: subprocess.Popen[bytes]) -> None:
    """Ends a child if it still runs, and waits for it."""
    child.terminate()
    try:
        child.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def stop(child: subprocess.Popen[bytes]) -> None:
    """Ends a child, and closes its pipes."""
    with child:
        end(child)
    with _no_fork:
        _children.discard(child)


def _feed(child: subprocess.Popen[bytes], data: bytes) -> None:
    """Writes a child's whole input, which the binary reads before it answers."""
    if not child.stdin:
        return
    rest = memoryview(data)
    with contextlib.suppress(BrokenPipeError):  # it has refused the input, and says why
        while rest:
            rest = rest[child.stdin.write(rest) :]
    # A file counts as closed a moment before it is, and a fork in between would keep its copy.
    with _no_fork:
        child.stdin.close()
        child.stdin = None


def run(args: Sequence[str], env: Mapping[str, str] | None = None, stdin: bytes | None = None) -> bytes:
    """Returns what the binary prints. The exit code adds nothing to its JSON."""
    child = start(args, env, stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE)
    try:
        _feed(child, stdin or b"")
        output, errors = child.communicate()
    finally:
        stop(child)
    message = errors.decode(errors="replace").strip()
    if not output:
        raise failure(child, message)
    if message:
        log.warning("%s", message)
    return output


def failure(child: subprocess.Popen[bytes], message: str) -> Error:
    """Returns the error of a child that ended with no answer."""
    if child.returncode < 0:
        return Error(f"tpuprobe was ended by signal {-child.returncode}")
    return Error(message.removeprefix("tpuprobe: ") or f"tpuprobe exited with {child.returncode} and no answer")
