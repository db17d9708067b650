"""Parks a thread in each kind of place, says "ready", and waits for its input to end."""

import asyncio
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator

arrived = threading.Semaphore(0)
never = threading.Lock()
never.acquire()


def park(timeout: float = -1) -> None:
    arrived.release()
    never.acquire(timeout=timeout)


def batches() -> Iterator[int]:
    yield 1
    park(3600)
    yield 2


def in_generator() -> None:
    sum(n for n in batches())


async def fetch() -> None:
    await asyncio.sleep(0)
    park()


async def gather() -> None:
    await fetch()


def recurse(depth: int) -> None:
    if depth:
        recurse(depth - 1)
    park()


def größe() -> None:
    def 读取() -> None:
        exec(compile("\n" * 70000 + "park()", "/データ/🐍.py", "exec"))

    读取()


class Model:
    def __init__(self) -> None:
        try:
            raise KeyError
        except KeyError:
            sorted(
                [1],
                key=lambda _: park() or 0,
            )


def construct() -> None:
    class Layer:
        def __init__(self, last: bool) -> None:
            if last:
                Model()

    for n in range(200):  # until the call is specialized
        Layer(n == 199)


def serve() -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        arrived.release()
        server.accept()


async def serve_async() -> None:
    async with await asyncio.start_server(lambda _reader, _writer: None, "127.0.0.1", 0):
        await idle()


async def idle(timeout: float | None = None) -> None:
    arrived.release()
    await asyncio.wait_for(asyncio.Event().wait(), timeout)


def read(path: str) -> None:
    arrived.release()
    os.read(os.open(path, os.O_RDWR), 1)


def open_fifo(path: str) -> None:
    arrived.release()
    os.open(path, os.O_RDONLY)


class Subclass(threading.Thread):
    def run(self) -> None:
        vars(self)  # gives it a dict
        park()


def main(folder: str) -> None:
    sys.setrecursionlimit(10000)
    for name in ("shard", "unopened"):
        os.mkfifo(f"{folder}/{name}")
    places: dict[str, Callable[[], object]] = {
        "generator": in_generator,
        "asyncio": lambda: asyncio.run(gather()),
        "deep": lambda: recurse(int(os.environ.get("DEPTH", "900"))),
        "nämé 名 🧵": größe,
        "constructor": construct,
        "server": serve,
        "async server": lambda: asyncio.run(serve_async()),
        "async client": lambda: asyncio.run(idle(3600)),
        "reader": lambda: read(f"{folder}/shard"),
        "opener": lambda: open_fifo(f"{folder}/unopened"),
    }
    threading.stack_size(64 << 20)
    threads = [threading.Thread(target=target, name=name, daemon=True) for name, target in places.items()]
    for thread in [*threads, Subclass(name="subclass", daemon=True)]:
        thread.start()
        arrived.acquire()
    print("ready", flush=True)
    os.read(0, 1)
    os._exit(0)


main(sys.argv[1])
