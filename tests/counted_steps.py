"""An NLA's stages run by the clock. Tests count steps instead, so every machine trains the same NLA."""

from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

from attribution.nla.training import stages, workspace


@contextmanager
def counted_steps(verbalizer, reconstructor, joint):
    steps = {stages.READING: 2, stages.VERBALIZER: verbalizer, stages.TEXTS: 2}
    steps |= {stages.RECONSTRUCTOR: reconstructor, stages.JOINT: joint}
    timed = workspace.Workspace.timed

    def counted(self, stage, seconds, *more):
        return timed(self, stage, steps[stage], *more)

    with (
        patch.object(workspace, "time", SimpleNamespace(monotonic=count().__next__)),
        patch.object(workspace.Workspace, "timed", counted),
    ):
        yield
