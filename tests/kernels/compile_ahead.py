"""Compiles every kernel for the architecture named on the command line, and prints what each uses.

Triton's own JIT does the compiling, from the launchers' own arguments, so that the alignment hints are
those that a GPU would get. Only the driver is a stand-in.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from attribution_kernels.gpu_report import VARIANTS
from attribution_kernels.sketching import SKETCH


class Compiled(Exception):
    """Carries a kernel out of its launcher, which has no card to run it on."""


def compile_instead_of_launching(kernel, grid):
    def launch(*arguments, **options):
        raise Compiled(kernel.warmup(*arguments, grid=grid, **options))

    return launch


def usage(operation, arguments, config):
    try:
        operation.triton_form(*arguments, config=config)
    except Compiled as compiled:
        (kernel,) = compiled.args
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        resources = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    return {
        "registers": int(resources["REG"]),
        "spilled_bytes": int(resources["STACK"]) + int(resources["LOCAL"]),
        "shared_bytes": kernel.metadata.shared,
        "tensor_cores": "mma" in kernel.asm["ptx"],
    }


def launches():
    for operation, dtype, tile in VARIANTS:
        configs = operation.configs(tile)
        if dtype == torch.float16:  # It takes the registers and memory of bf16, so one config will do.
            configs = configs[:1] if tile == 32 else []
        for config in configs:
            yield (
                f"{operation.name} {dtype} {tile} {config}",
                operation,
                operation.example(dtype, tile),
                config,
            )
    # Triton compiles other code for a width that is no multiple of 16.
    yield "sketch of side 8", SKETCH, SKETCH.example(torch.bfloat16, 8), SKETCH.configs(32)[0]


if __name__ == "__main__":
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target
        )
    )
    triton.JITFunction.__getitem__ = compile_instead_of_launching
    print(json.dumps({label: usage(*launch) for label, *launch in launches()}))
