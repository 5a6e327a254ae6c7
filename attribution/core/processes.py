"""Worker processes that do not outlive their parent, however it ends."""

import multiprocessing
import os
import threading


def exit_with_parent() -> bool:
    """Whether there is a parent to follow."""
    if not (parent := multiprocessing.parent_process()):
        return False

    def follow() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
    return True
