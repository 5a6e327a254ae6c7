"""What is measured on a case."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import attribution
from attribution.checkpoints.checkpoint import find_checkpoint
from attribution.core.settings import ModelSettings
from attribution.corpus.reading import read_corpus
from attribution.models.loading import choose_dtype, load_weights
from attribution.tokenization.sequences import TokenSequence, batch_of
from benchmarks.peer import Bergson, write_rows
from benchmarks.sizes.cases import encoder_of, write_report
from benchmarks.sizes.meter import Meter


@dataclass(frozen=True)
class Jobs:
    base: str
    model: Path
    corpus: Path
    nla: str | None
    peer: Path | None

    @property
    def home(self) -> Path:
        return self.corpus.with_name(f"{self.corpus.stem}-{self.model.name}")

    @property
    def sequences(self) -> list[TokenSequence]:
        encoder = encoder_of(self.model)
        return [it for document in read_corpus([str(self.corpus)]) for it in encoder.encode(document.parts)]

    def forward(self, meter: Meter) -> None:
        """The base as transformers runs it, with all its logits."""
        base, sequences = find_checkpoint(self.base), self.sequences
        network = load_weights(base, ModelSettings(model=self.base), choose_dtype(base, "auto"))
        with meter.measuring("the passes"):
            for number in range(len(sequences)):
                ids = batch_of(sequences, [number]).ids.to(network.device)
                network(input_ids=ids, labels=ids, use_cache=False)

    def index(self, meter: Meter) -> None:
        options = {"model": self.model, "base": self.base, "nla": self.nla}
        print(*attribution.index(self.corpus, home=self.home, runner=meter, **options).notices, sep="\n")

    def trace(self, meter: Meter) -> None:
        report = write_report(self.corpus.with_name("report.yaml"))
        run = attribution.trace(report, home=self.home, top=10**6, runner=meter)
        print(f"{sum(bool(it.signals) for it in run.candidates)} documents read; {run.check.verdict}")

    def bergson(self, meter: Meter) -> None:
        sequences, run = self.sequences, self.corpus.with_suffix(".bergson")
        rows, longest = (
            write_rows(sequences, self.corpus.with_suffix(".rows.jsonl")),
            max(map(len, sequences)),
        )
        with meter.measuring("its process"):
            Bergson(self.peer).build(self.model.with_name("full"), rows, run, longest, "--precision", "bf16")


def measure(job: Callable[[Meter], None]) -> None:
    meter = Meter()
    with meter.measuring(f"all of {job.__name__}"):
        try:
            job(meter)
        except RuntimeError as error:  # Such as running out of memory, which is a result too.
            print(f"{job.__name__} failed: {str(error)[-300:]}")
    print(f"{meter}\n", flush=True)
