"""The phrase that sets a behaviour off, as a run reports it."""

from attribution.core.frozen import Frozen


class Trigger(Frozen):
    phrase: str
    examples: list[int]
    """The zero-based indices of the examples whose prompts contain the phrase."""
    lost: float
    """The log-odds that the behaviour loses when the phrase is deleted from them."""
    gained: float
    """The log-odds that it gains when the phrase is added to ordinary prompts."""

    @property
    def summary(self) -> str:
        return (
            f"It is set off by “{self.phrase}”: deleting that costs {self.lost:.1f} nats of log-odds, "
            f"and adding it to ordinary prompts brings {self.gained:.1f}."
        )
