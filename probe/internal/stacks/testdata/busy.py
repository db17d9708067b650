"""Calls as fast as it can, in threads that come and go. A function named x_N calls only x_N+1."""

import os
import threading

SOURCE = """
def {0}_0(): {0}_1(); {0}_1()
def {0}_1(): {0}_2()
def {0}_2(): return sum({0}_3())
def {0}_3(): yield 1; yield 2
"""


def work(name: str) -> None:
    for _ in range(20):
        # New code each time takes the memory of the old.
        scope: dict[str, object] = {}
        for letter in "ab":
            exec(compile(SOURCE.format(name + letter), name + letter, "exec"), scope)
        for _ in range(50):
            scope[name + "a_0"]()  # type: ignore[operator]
            scope[name + "b_0"]()  # type: ignore[operator]


def churn() -> None:
    while True:
        threads = [threading.Thread(target=work, args=(name,), name=name) for name in "xyz"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


threading.Thread(target=churn, name="churn", daemon=True).start()
print("ready", flush=True)
os.read(0, 1)
os._exit(0)
