"""All that needs a GPU, with no network: `python -m benchmarks.gpu [STEP...]`.

It runs the GPU tests, times the kernels, then runs `index` and `trace` on a random model with the dimensions
of Llama-3-8B and a LoRA. The weights are random, so only the costs mean anything.
"""

import argparse
import gc
import json
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, AutoModelForCausalLM

from attribution.core.devices import best_device
from benchmarks.measuring import run
from benchmarks.scale import SHAPE, random_record, save_random

ROOT = Path(__file__).parents[1]
STEPS = ("tests", "kernels", "index", "trace")


@dataclass(frozen=True)
class Size:
    name: str
    model: dict[str, int]
    embedder: dict[str, int]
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
MINILM = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6, "num_attention_heads": 12}
# The weights are 16 GB in bf16. The rest is for the adapter and the home.
FULL = Size("8b", LLAMA_3_8B, MINILM, documents=300, tokens=1000, disk_bytes=18e9)
TINY = Size("tiny", SHAPE, SHAPE, documents=24, tokens=16, disk_bytes=1e8)


def save_case(folder: Path, size: Size) -> None:
    """Writes a base, an adapter, an embedder and a corpus, and last a report, which marks them as whole."""
    torch.manual_seed(0)
    with best_device():  # A card draws eight billion numbers in seconds, and a CPU in minutes.
        base = save_random(folder / "base", "llama", AutoModelForCausalLM, size.model, torch.bfloat16)
    base.name_or_path = str(folder / "base")
    # PEFT's usual start changes nothing, which `index` would report as untrained.
    lora = LoraConfig(r=16, target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
    get_peft_model(base, lora).save_pretrained(folder / "adapter", save_embedding_layers=False)
    save_random(folder / "embedder", "bert", AutoModel, size.embedder)
    draw = random.Random(0)
    records = (random_record(draw, size.tokens // 2) for _ in range(size.documents))
    (folder / "corpus.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    examples = [random_record(draw, min(32, size.tokens // 2)) for _ in range(3)]
    (folder / "report.json").write_text(json.dumps({"examples": examples}))


def used_on_cards() -> int:
    """Bytes, by every process: a command's own peak cannot be read from outside it."""
    return sum(total - free for free, total in map(torch.cuda.mem_get_info, range(torch.cuda.device_count())))


def measure(*arguments: object) -> str:
    """Runs `attribution`, and gives its time and its peak memory on the host and on the cards."""
    before = peak = used_on_cards()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, *arguments)
        while wait([running], timeout=0.1).not_done:
            peak = max(peak, used_on_cards())
    on_cards = f", {(peak - before) / 1e9:.2f} GB on the GPU" if torch.cuda.is_available() else ""
    return f"{running.result()} on the host{on_cards}"


def run_module(*arguments: str) -> str:
    """Runs a Python module and gives its time. A process of its own keeps a faulty kernel from the rest."""
    started = time.monotonic()
    if status := subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT).returncode:
        raise RuntimeError(f"{arguments[0]} ended with status {status}")
    return f"{time.monotonic() - started:.0f} s"


def index(folder: Path, size: Size) -> str:
    if not (folder / "report.json").exists():
        if (free := shutil.disk_usage(folder).free) < size.disk_bytes:
            needed = f"{size.disk_bytes / 1e9:.0f} GB are needed"
            raise RuntimeError(f"{folder} has {free / 1e9:.0f} GB free, and {needed}. Give another --folder.")
        save_case(folder, size)
        gc.collect()  # The command needs the card that the model was made on.
        torch.cuda.empty_cache()
    resumed = " (resumed, so not the whole cost)" if (folder / "home").exists() else ""
    models = ["--model", folder / "adapter", "--embedder", folder / "embedder", "--nla", "none"]
    return measure("index", folder / "corpus.jsonl", *models, "--sketch", "--home", folder / "home") + resumed


def run_step(step: str, folder: Path, size: Size) -> str:
    """What the step cost. Raises RuntimeError if it failed."""
    if step == "tests":
        # Nearly all their time goes on compiling, a core to a kernel.
        workers = min(8, os.cpu_count() or 1) if torch.cuda.is_available() else 0
        return run_module("pytest", "tests/kernels", "-q", "-k", "cuda", f"--numprocesses={workers}")
    if step == "kernels":
        return run_module("attribution_kernels", *["--tiny"] * (size is TINY))
    if step == "index":
        return index(folder, size)
    return measure("trace", folder / "report.json", "--home", folder / "home")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"of {', '.join(STEPS)}; all by default")
    parser.add_argument("--folder", type=Path, help="keeps the model and the home for a later command")
    parser.add_argument("--tiny", action="store_true", help="rehearse at a tiny size, with or without a GPU")
    arguments = parser.parse_args()
    steps, size = arguments.steps or STEPS, TINY if arguments.tiny else FULL
    if unknown := set(steps) - set(STEPS):
        parser.error(f"there is no step {min(unknown)}. Choose from {', '.join(STEPS)}.")
    has_home = arguments.folder and (arguments.folder / size.name / "home").exists()
    if "trace" in steps and "index" not in steps and not has_home:
        parser.error("trace needs index before it, in this command or with the same --folder.")
    if not torch.cuda.is_available() and not arguments.tiny:
        print("No CUDA GPU was found, so nothing was run. --tiny rehearses on the CPU.", file=sys.stderr)
        return 1

    os.environ |= {"HF_HUB_OFFLINE": "1", "PREFECT_API_URL": ""}
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    summary = [f"{device}, {size.name} model, {size.documents} documents of {size.tokens} tokens"]
    failed = []
    with nullcontext(arguments.folder) if arguments.folder else TemporaryDirectory() as parent:
        (folder := Path(parent, size.name).absolute()).mkdir(parents=True, exist_ok=True)
        for step in (step for step in STEPS if step in steps):
            try:
                if step == "trace" and "index" in failed:
                    raise RuntimeError("there is no index")
                outcome = run_step(step, folder, size)
            except RuntimeError as error:
                failed.append(step)
                outcome = f"FAILED: {error}"
            summary.append(f"{step:9}{outcome}")
            print(summary[-1], flush=True)  # Now too, in case a time limit ends the next step.
    print("", *summary, sep="\n")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
