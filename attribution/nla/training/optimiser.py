"""The optimiser of an NLA, whose stages last for a time rather than for a number of steps."""

from collections.abc import Iterable

import torch


class Optimiser:
    """AdamW with clipping, warm-up and linear decay."""

    def __init__(self, parameters: Iterable[torch.Tensor], learning_rate: float, warmup_steps: int) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._adam = torch.optim.AdamW(self._parameters, weight_decay=0.0, fused=True)
        self._learning_rate, self._warmup_steps, self._steps = learning_rate, warmup_steps, 0

    def step(self, fraction_done: float) -> None:
        self._steps += 1
        warmth = min(1.0, self._steps / max(1, self._warmup_steps))
        self._adam.param_groups[0]["lr"] = self._learning_rate * warmth * max(0.0, 1 - fraction_done)
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)
        self._adam.step()
        self._adam.zero_grad()
