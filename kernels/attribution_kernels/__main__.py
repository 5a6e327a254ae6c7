"""`python -m attribution_kernels` checks and times the kernels on this machine's GPU."""

import argparse

from attribution_kernels.gpu_report import main

parser = argparse.ArgumentParser(prog="python -m attribution_kernels", description=__doc__)
parser.add_argument("--tiny", action="store_true", help="rehearse at a tiny size, with or without a GPU")
raise SystemExit(main(parser.parse_args().tiny))
