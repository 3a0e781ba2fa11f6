"""How seqviz's own processes start and end. It loads nothing heavy, so that it holds from their first moment."""

import gc
import importlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

GRACE = 1.5  # seconds that a command has to clean up after Ctrl+C


def preload(module: str = "seqviz.model") -> None:
    """Import `module`, and keep all that exists by then from the garbage collector. Not for a person's own process.

    PyTorch and pandas leave objects that never die. Searching them while they load, later and again at the exit
    would take half a second.
    """
    if module not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(module)
        finally:
            gc.freeze()
            gc.enable()


def end_with(parent: int) -> None:
    """End this process as soon as the one that started it has ended, even if that was killed. Ctrl+C is left to it."""

    def watch() -> None:
        if sys.platform == "win32":  # where an orphan keeps its parent's number, and a launcher may stand between them
            import psutil

            with suppress(psutil.NoSuchProcess):
                psutil.Process(parent).wait()
        else:
            while os.getppid() == parent:
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, name="seqviz-watch", daemon=True).start()


def give_way() -> None:
    """Let other processes, such as the one that draws pages, have the processor first."""
    if sys.platform == "win32":
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(5)


@contextmanager
def interruptible() -> Iterator[None]:
    """End the process soon after Ctrl+C even inside a library's long call, where Python raises nothing."""
    (reader, writer), finished = socket.socketpair(), threading.Event()

    def watch() -> None:
        with reader:
            while number := reader.recv(1):
                if number[0] == signal.SIGINT and not finished.wait(GRACE):
                    if sys.stderr.isatty():
                        print("\x1b[?25h", file=sys.stderr, flush=True)  # the cursor, which a progress bar hides
                    os._exit(128 + signal.SIGINT)

    writer.setblocking(False)
    previous = signal.set_wakeup_fd(writer.fileno())
    threading.Thread(target=watch, name="seqviz-interrupt", daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        signal.set_wakeup_fd(previous)
        writer.close()
