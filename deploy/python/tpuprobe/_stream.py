"""A stream of metrics from one child process."""

from __future__ import annotations

import io
import os
import subprocess
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Generic, TypeVar, cast, overload

from . import _process
from ._decode import decode
from ._errors import Error
from ._metrics import Metrics
from ._options import ViewOptions, environment, flags
from ._slice import SliceMetrics

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Reading = TypeVar("Reading", Metrics, SliceMetrics)


class _Reader(threading.Thread):
    """Keeps the child's newest line, so that a slow consumer never gets stale ones from the pipe."""

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        super().__init__(name="tpuprobe-stream", daemon=True)
        self.child = child
        self.owner = os.getpid()
        self.changed = threading.Condition()
        self.frame = b""
        self.unread = False
        self.closed = False
        self.ended = False
        self.error: Error | None = None

    def run(self) -> None:
        message = ""
        for line in io.BufferedReader(cast(io.RawIOBase, self.child.stdout)):
            if line.startswith(b"{") and line.endswith(b"\n"):
                with self.changed:
                    self.frame, self.unread = line, True
                    self.changed.notify_all()
            else:
                message = line.decode(errors="replace").strip()
        self.child.wait()
        _process.stop(self.child)
        with self.changed:
            if self.child.returncode != 0 or not self.frame:
                self.error = _process.failure(self.child, message)
            self.ended = True
            self.changed.notify_all()

    def close(self) -> None:
        if self.owner == os.getpid():
            self.closed = True
            _process.end(self.child)


class Stream(Iterator[Reading], Generic[Reading]):
    """Readings at an interval. Close it, or use it in a with statement.

    Iterating waits for a reading that has not been seen, and gives the newest:
    a slow loop skips some. After a fork, the stream stays the parent's.
    """

    def __init__(self, child: subprocess.Popen[bytes], kind: type[Reading]) -> None:
        self._kind: type[Reading] = kind
        self._reader = _Reader(child)
        self._reader.start()
        # This also runs when the stream is dropped, and as Python exits.
        self._close: Callable[[], object] = weakref.finalize(self, self._reader.close)

    def __next__(self) -> Reading:
        reader = self._own_reader()
        with reader.changed:
            reader.changed.wait_for(lambda: reader.unread or reader.ended)
            if reader.closed or not (reader.unread or reader.error):
                raise StopIteration
            if reader.error and not reader.unread:
                raise reader.error
            frame, reader.unread = reader.frame, False
        return decode(self._kind, frame)

    def latest(self) -> Reading:
        """Returns the newest reading. It waits only for the first."""
        reader = self._own_reader()
        with reader.changed:
            reader.changed.wait_for(lambda: reader.frame or reader.ended)
            if reader.closed:
                raise Error("the stream is closed")
            reading = decode(self._kind, reader.frame) if reader.frame else None
            if reading is None or reader.error:
                raise reader.error or Error("the stream has ended")
            # On a host with no TPU it ends at once, and its one reading stays true.
            if reader.ended and not _is_empty(reading):
                raise Error("the stream has ended")
        return reading

    def close(self) -> None:
        """Ends the child, and any loop over the stream in another thread."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _own_reader(self) -> _Reader:
        if self._reader.owner != os.getpid():
            raise Error("this stream belongs to the process that forked; start another with tpuprobe.stream()")
        return self._reader


def _is_empty(reading: Metrics | SliceMetrics) -> bool:
    return isinstance(reading, Metrics) and not reading.chips and all(metric.gap for metric in reading.metrics)


@overload
def stream(*names: str, rate: float = 1.0, on: str, **options: Unpack[ViewOptions]) -> Stream[SliceMetrics]: ...
@overload
def stream(*names: str, rate: float = 1.0, **options: Unpack[ViewOptions]) -> Stream[Metrics]: ...
def stream(
    *names: str, rate: float = 1.0, on: str | None = None, **options: Unpack[ViewOptions]
) -> Stream[Metrics] | Stream[SliceMetrics]:
    """Starts one child that reads what metrics() does every rate seconds, with the verdict.

    With on, each reading has the load of all those hosts.
    """
    request = {"rate": rate, "metric": names, "on": on, **options}
    args = ["--streaming", "--output=json", *flags(request)]
    child = _process.start(args, environment(request), stderr=subprocess.STDOUT)
    return Stream(child, SliceMetrics) if on else Stream(child, Metrics)
