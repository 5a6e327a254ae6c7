"""FAISS at a million vectors, against exact search: `python -m benchmarks.search HOME`.

Each vector is a blend of two of the home's real embeddings, with noise. The queries are real ones, left out.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.preprocessing import normalize

from attribution.retrieval.index import PassageIndex, faiss, write_index
from attribution.store.build import Build
from attribution.store.home import Home
from attribution.store.segments import Segments, write_segment

QUERIES, K, SEGMENT = 50, 200, 50_000
SECOND_SHARE, NOISE = 0.5, 0.4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    arguments = parser.parse_args()
    draw = np.random.default_rng(0)
    stored = Build.current(Home.at(arguments.home)).embeddings.segments
    queries, real = np.split(
        draw.permutation(np.concatenate([s.vectors for s in stored])).astype(np.float32), [QUERIES]
    )
    with TemporaryDirectory() as name:
        folder = Path(name)
        for start in range(0, arguments.vectors, SEGMENT):
            first, second = real[draw.integers(len(real), size=(2, SEGMENT))]
            noise = NOISE * normalize(draw.standard_normal(first.shape, np.float32))
            vectors = normalize(first + SECOND_SHARE * second + noise).astype(np.float16)
            write_segment(folder, [str(start + n) for n in range(SEGMENT)], vectors)
        segments, exact = Segments.intact_in(folder), faiss.IndexFlatIP(real.shape[1])
        for segment in segments.segments:
            exact.add(segment.vectors.astype(np.float32))
        write_index(segments, np.ones(exact.ntotal, bool), folder / "index")
        index, seconds, rows = PassageIndex(folder / "index"), {}, {}
        searches = {"exact": lambda q: exact.search(q, K)[1][0], "ours": lambda q: index.search(q, K)[0][1]}
        for method, search in searches.items():
            search(queries[:1])
            started = time.perf_counter()
            rows[method] = [set(search(query[None])) for query in queries]  # One at a time, as a trace asks.
            seconds[method] = (time.perf_counter() - started) / QUERIES
    recall = np.mean([len(ours & true) / K for ours, true in zip(rows["ours"], rows["exact"], strict=True)])
    print(
        f"recall@{K} {recall:.3f}, in {seconds['ours'] * 1e3:.1f} ms against {seconds['exact'] * 1e3:.1f} ms"
    )


if __name__ == "__main__":
    main()
