"""One backward pass for a long document that a trace both sketches and reads."""

from collections.abc import Mapping, Sequence

from torch import Tensor
from torch.nn.functional import normalize

from attribution.core.fingerprints import fingerprint
from attribution.core.progress import Advance
from attribution.gradients.halves import SplitGradient, split_bytes, split_gradients
from attribution.gradients.projection import Projector
from attribution.gradients.whitening import Whitening
from attribution.tokenization.sequences import Sequences

KEPT_BYTES = 10**9


class KeptGradients:
    """Holds the split gradients of sketched documents until they are read, as far as there is room."""

    def __init__(self, whitening: Whitening) -> None:
        self.whitening = whitening
        self._held: dict[str, SplitGradient] = {}
        self._room = KEPT_BYTES

    def sketch(
        self, projector: Projector, documents: Mapping[str, Sequences], advance: Advance
    ) -> dict[str, Tensor]:
        """The sketches of those that it keeps."""
        sketches, room = {}, self._room - sum(it.nbytes for held in self._held.values() for it in held)
        for key, sequences in documents.items():
            size = split_bytes(projector, self.whitening, sequences)
            if size <= room and _shares_no_batch(projector, sequences):
                [gradient] = split_gradients(projector, self.whitening, [sequences])
                self._held[_name(sequences)], room = gradient, room - size
                sketches[key] = normalize(gradient.whole, dim=0)
                advance(1)
        return sketches

    def take(self, projector: Projector, documents: Sequence[Sequences]) -> list[SplitGradient]:
        """Those that are not held are computed."""
        held = [self._held.pop(_name(sequences), None) for sequences in documents]
        missing = [sequences for sequences, gradient in zip(documents, held, strict=True) if not gradient]
        computed = iter(split_gradients(projector, self.whitening, missing))
        return [gradient or next(computed) for gradient in held]

    def close(self) -> None:
        """For when nothing more will be read."""
        self._held, self._room = {}, 0


def _shares_no_batch(projector: Projector, sequences: Sequences) -> bool:
    """A gradient moves a little with its batch, and a second trace must find just what the first did."""
    _, windows = projector.model.windows([sequences])
    return all(2 * len(window) > projector.model.batch_tokens for window in windows)


def _name(sequences: Sequences) -> str:
    return fingerprint([vars(sequence) for sequence in sequences])
