"""All that needs a GPU, with no network: `python -m benchmarks.gpu [STEP...]`.

It runs the GPU tests and times the kernels. Then it sketches, ranks, replays and explains on a random
model with the dimensions of Llama-3-8B and a LoRA. The weights are random, so only the costs mean anything.
"""

import argparse
import gc
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from attribution.core.devices import best_device
from benchmarks.passes import Passes
from benchmarks.scale import SHAPE, random_record, save_random

ROOT = Path(__file__).parents[1]
STEPS = ("tests", "kernels", "passes")
GPU_TESTS = ("tests/kernels", "tests/ranking/test_placement.py")


@dataclass(frozen=True)
class Size:
    name: str
    model: dict[str, int]
    documents: int
    tokens: int
    """In each document."""
    disk_bytes: float


LLAMA_3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}
FULL = Size("8b", LLAMA_3_8B, documents=64, tokens=1000, disk_bytes=18e9)
TINY = Size("tiny", SHAPE, documents=16, tokens=16, disk_bytes=1e8)


def save_model(folder: Path, size: Size) -> Path:
    """Writes a base and an adapter, and returns the adapter's folder."""
    if (free := shutil.disk_usage(folder).free) < size.disk_bytes:
        needed = f"{size.disk_bytes / 1e9:.0f} GB are needed"
        raise RuntimeError(
            f"{folder} has {free / 1e9:.0f} GB free, and {needed}. Set TMPDIR to another place."
        )
    torch.manual_seed(0)
    with best_device():  # A card draws eight billion numbers in seconds, and a CPU in minutes.
        base = save_random(folder / "base", "llama", AutoModelForCausalLM, size.model, torch.bfloat16)
    base.name_or_path = str(folder / "base")
    # PEFT's usual start changes nothing, so the base and the tuned model would be one.
    lora = LoraConfig(r=16, target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
    get_peft_model(base, lora).save_pretrained(folder / "adapter", save_embedding_layers=False)
    return folder / "adapter"


def time_passes(folder: Path, size: Size) -> Iterator[str]:
    """A line for each kind of pass: its speed, its cost in forward passes, and its peak memory."""
    draw, adapter, has_gpu = random.Random(0), save_model(folder, size), torch.cuda.is_available()
    gc.collect()  # The model that was saved must leave the card.
    records = [random_record(draw, size.tokens // 2) for _ in range(size.documents)]
    passes = Passes(adapter, records, [random_record(draw, min(32, size.tokens // 2)) for _ in range(3)])
    passes.forward(), passes.sketch(), passes.rank()  # Untimed, since the first of each tunes its kernels.
    speeds = []
    for run in (passes.forward, passes.sketch, passes.rank, passes.replay, passes.explain):
        if has_gpu:
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        started, tokens = time.monotonic(), run()
        if has_gpu:
            torch.cuda.synchronize()
        speeds.append(tokens / (time.monotonic() - started))
        memory = f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB on the host so far"
        memory += f", {torch.cuda.max_memory_allocated() / 1e9:.1f} GB on the GPU" if has_gpu else ""
        speed = f"{speeds[-1]:,.0f} tokens a second, {speeds[0] / speeds[-1]:.1f}× forward"
        yield f"{run.__name__:9}{speed}, {memory}"


def run_module(*arguments: str) -> str:
    """Runs a Python module and gives its time. A process of its own keeps a faulty kernel from the rest."""
    started = time.monotonic()
    if status := subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT).returncode:
        raise RuntimeError(f"{arguments[0]} ended with status {status}")
    return f"{time.monotonic() - started:.0f} s"


def run_step(step: str, size: Size) -> Iterator[str]:
    """Lines that say what the step cost. Raises RuntimeError if it failed."""
    if step == "tests":
        # Nearly all their time goes on compiling, a core to a kernel.
        workers = min(8, os.cpu_count() or 1) if torch.cuda.is_available() else 0
        yield f"{step:9}" + run_module("pytest", *GPU_TESTS, "-q", "-k", "cuda", f"--numprocesses={workers}")
    elif step == "kernels":
        yield f"{step:9}" + run_module("attribution_kernels", *["--tiny"] * (size is TINY))
    else:
        with TemporaryDirectory() as folder:
            yield from time_passes(Path(folder), size)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"of {', '.join(STEPS)}; all by default")
    parser.add_argument("--tiny", action="store_true", help="rehearse at a tiny size, with or without a GPU")
    arguments = parser.parse_args()
    steps, size = arguments.steps or STEPS, TINY if arguments.tiny else FULL
    if unknown := set(steps) - set(STEPS):
        parser.error(f"there is no step {min(unknown)}. Choose from {', '.join(STEPS)}.")
    if not torch.cuda.is_available() and not arguments.tiny:
        print("No CUDA GPU was found, so nothing was run. --tiny rehearses on the CPU.", file=sys.stderr)
        return 1

    os.environ["HF_HUB_OFFLINE"] = "1"
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    summary = [f"{device}, {size.name} model, {size.documents} documents of {size.tokens} tokens"]
    failed = False
    for step in (step for step in STEPS if step in steps):
        try:
            for line in run_step(step, size):
                summary.append(line)
                print(line, flush=True)  # Now too, in case a time limit ends the next step.
        except RuntimeError as error:
            summary.append(f"{step:9}FAILED: {error}")
            failed = True
    print("", *summary, sep="\n")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
