"""What makes a process a worker. This loads nothing heavy, so that it holds from the worker's first moment."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

import psutil


def end_with(parent: int) -> None:
    """End this process as soon as the one that started it has ended, even if that was killed. Ctrl+C is left to it."""

    def watch() -> None:
        if sys.platform == "win32":  # where an orphan keeps its parent's number, and a launcher may stand between them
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
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(5)
