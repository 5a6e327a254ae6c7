"""Builds and traces for other processes to run, which die, pause or run out of disk on the way."""

import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import attribution
from attribution.core.runner import Runner

DEADLINE = 600
FILE_EVENTS = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}

# The libraries are imported once, and each process is a fork of that.
forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(
    [
        "attribution.commands.index",
        "attribution.commands.trace",
        "peft",
        "sentence_transformers",
        "transformers.models.bert.modeling_bert",
        "transformers.models.llama.modeling_llama",
    ]
)


def start(function, *arguments, **options):
    process = forks.Process(target=function, args=arguments, kwargs=options, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(DEADLINE)
    return process.exitcode


def index_until(home, last_event, delay, events):
    """SIGKILL comes `delay` seconds after that many file operations in the home, however busy the machine."""

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def count(event, arguments):
        if event in FILE_EVENTS and str(arguments[0]).startswith(str(home)):
            events.value += 1
            if events.value == last_event:
                threading.Timer(delay, die).start()
            elif events.value > last_event:
                die()

    sys.addaudithook(count)
    attribution.index(home=home)


class Meeting(Runner):
    """Waits, once its job is under way, until all the others are too."""

    def __init__(self, barrier):
        super().__init__()
        self.barrier = barrier

    def step(self, function, *arguments, **options):
        if barrier := vars(self).pop("barrier", None):
            barrier.wait(DEADLINE)
        return function(*arguments, **options)


def index_on_cue(home, barrier):
    barrier.wait(DEADLINE)
    attribution.index(home=home)


def index_on_a_filling_disk(home, disk):
    """Run in a mount namespace of its own. Each attempt gets more room, until one succeeds."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
    small = shutil.copytree(home, disk / "home")
    before = attribution.sql("from documents", home=small)
    for room in [0, *(4096 * 2**power for power in range(13))]:
        (disk / "ballast").unlink(missing_ok=True)
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))
        try:
            attribution.index(home=small)
            break
        except OSError as error:
            assert error.errno == errno.ENOSPC, error
            assert attribution.sql("from documents", home=small) == before
            print("full")
    shutil.rmtree(home)
    shutil.copytree(small, home)


if __name__ == "__main__":
    index_on_a_filling_disk(*map(Path, sys.argv[1:]))
