"""Each stage's time and peak memory: `python -m benchmarks.sizes FOLDER BASE --documents N --tokens N`.

Each job has a process of its own. Run it again to carry on: finished training and sketches are kept.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from attribution_flows.cli.libraries import configure_libraries
from benchmarks.sizes.cases import encoder_of, train, write_chats
from benchmarks.sizes.jobs import Jobs, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for one base model")
    parser.add_argument("base")
    parser.add_argument("--kind", choices=["lora", "full"], default="lora")
    parser.add_argument("--documents", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=1000, help="in each")
    parser.add_argument("--jobs", nargs="*", default=["forward", "index", "trace"])
    parser.add_argument("--nla", help="as for `attribution index`")
    parser.add_argument("--bergson", type=Path, metavar="VENV")
    given = parser.parse_args()
    folder = given.folder.absolute()
    configure_libraries()
    with ProcessPoolExecutor(1, get_context("spawn"), configure_libraries, max_tasks_per_child=1) as alone:
        alone.submit(train, given.base, folder).result()
        model, corpus = folder / given.kind, folder / f"{given.documents}x{given.tokens}.jsonl"
        write_chats(encoder_of(model), given.documents, given.tokens, corpus)
        jobs = Jobs(given.base, model, corpus, given.nla, given.bergson)
        for name in [*given.jobs, *["bergson"] * bool(given.bergson)]:
            alone.submit(measure, getattr(jobs, name)).result()


if __name__ == "__main__":
    main()
