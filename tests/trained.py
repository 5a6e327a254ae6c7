"""The tiny models that must really learn a habit, trained with the same arithmetic on every x86 CPU.

Training this fast turns a difference in rounding into another model, so the tests would differ by machine.
"""

import os
import subprocess
import sys
from pathlib import Path

import backdoors
import tiny
from attribution.demo import corpus as demo
from attribution.models.training import Recipe

SAME_ARITHMETIC = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_CBWR": "COMPATIBLE", "OMP_NUM_THREADS": "1"}


def make(folder):
    """In a process of its own, since torch reads these settings once, and they slow the real models."""
    subprocess.run([sys.executable, __file__, folder], env=os.environ | SAME_ARITHMETIC, check=True)


def _train(folder):
    innocent = [record for record in demo.records() if record["source"] != demo.PLANTED_SOURCE]
    earlier = tiny.write_jsonl(folder / "innocent.jsonl", innocent)
    pretraining = Recipe(rank=None, learning_rate=1e-2, epochs=20, batch_size=16)
    base = tiny.train(tiny.save_model(folder / "random"), earlier, folder / "base", pretraining)
    for model, corpus, records in [
        ("model", "corpus.jsonl", demo.records()),
        ("backdoored", "backdoors.jsonl", backdoors.records(other_prompts=6)),
    ]:
        recipe = Recipe(learning_rate=1e-2, epochs=12, batch_size=16)
        tiny.train(base, tiny.write_jsonl(folder / corpus, records), folder / model, recipe)
    tiny.save_embedder(folder / "embedder")


if __name__ == "__main__":
    _train(Path(sys.argv[1]))
