"""Something stored, kept on one GPU for as long as that works."""

import logging
from collections.abc import Callable
from typing import Generic, TypeVar

import torch

from attribution.core.devices import usable_cards
from attribution.core.errors import first_line

logger = logging.getLogger(__name__)
Copy = TypeVar("Copy")
Result = TypeVar("Result")

FREE_SHARE = 0.5
"""Of the GPU's free memory, the most that one copy takes. The model's batches need the rest."""


def current_gpu() -> torch.device | None:
    return torch.device("cuda", torch.cuda.current_device()) if usable_cards() else None


class GpuCopy(Generic[Copy]):
    """Made at its first use. If it does not fit, or ever fails, the CPU takes over with one notice."""

    def __init__(self, task: str, size: int, upload: Callable[[torch.device], Copy] | None) -> None:
        """`task` opens the notice, and `size` is in bytes. With no `upload`, only the CPU is used."""
        self._task, self._size, self._upload = task, size, upload
        self._copy: Copy | None = None

    def run(self, on_gpu: Callable[[Copy], Result], on_cpu: Callable[[], Result]) -> Result:
        if self._upload and (gpu := current_gpu()):
            try:
                if self._copy is None:
                    self._require_room(gpu)
                    self._copy = self._upload(gpu)
                return on_gpu(self._copy)
            except (RuntimeError, MemoryError) as error:
                self._copy = self._upload = None
                logger.warning("%s on the CPU instead of the GPU (%s).", self._task, first_line(error))
        return on_cpu()

    def _require_room(self, gpu: torch.device) -> None:
        """Asks first, since FAISS aborts the process if it cannot start on a full GPU."""
        torch.cuda.empty_cache()  # Or what PyTorch keeps for reuse would count as taken.
        if self._size > (room := FREE_SHARE * torch.cuda.mem_get_info(gpu)[0]):
            raise MemoryError(f"{self._size / 1e9:.1f} GB is needed, and {room / 1e9:.1f} GB can be spared")
