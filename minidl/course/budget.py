"""A limit on how long a learner's code may run.

A second thread watches the clock, and raises an exception in the first, as Ctrl-C would. Unlike a
signal, that works on Windows and in any thread. It strikes between two lines of Python, so one long
call into C runs to its end first.
"""

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class OutOfTime(BaseException):
    """Not an Exception, so that `except Exception` in an answer cannot swallow it."""


@contextmanager
def budget(seconds: float) -> Iterator[None]:
    """Raise OutOfTime in the block once it has computed for `seconds`, or waited ten times that."""
    worker = ctypes.c_ulong(threading.get_ident())
    finished, striking = threading.Event(), threading.Lock()
    clock, processor = time.monotonic(), time.process_time()

    def watch() -> None:
        while not finished.wait(0.1):  # it strikes again and again, in case of a bare `except:`
            passed = time.monotonic() - clock
            # A busy machine makes the clock run ahead, and NumPy's threads the processor's time.
            spent = max(min(passed, time.process_time() - processor), passed / 10)
            with striking:
                if spent > seconds and not finished.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(worker, ctypes.py_object(OutOfTime))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        try:
            with striking:  # a blow that is on its way lands here, and not in the caller
                finished.set()
        finally:
            finished.set()
