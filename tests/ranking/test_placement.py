"""Features stay on a GPU that has room for them, and score the same wherever they lie."""

import random
from itertools import cycle

import pytest
import torch

import attribution_kernels as kernels
from attribution.ranking import features
from benchmarks import gpu
from benchmarks.passes import Passes
from benchmarks.scale import random_record

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def passes(tmp_path_factory):
    draw = random.Random(0)
    records = [random_record(draw, draw.randint(2, 40)) for _ in range(20)]
    passes = Passes(gpu.save_model(tmp_path_factory.mktemp("model"), gpu.TINY), records, records[-3:])
    passes.sketch()
    return passes


@pytest.mark.filterwarnings("error:The Triton")
@pytest.mark.parametrize(("rooms", "expected"), [([2**40], {"cuda"}), ([2**40, 0], {"cuda", "cpu"})])
def test_scores_on_cuda_equal_those_on_the_cpu(passes, monkeypatch, rooms, expected):
    used, best_matches = set(), kernels.best_matches

    def watched(queries, *arguments, **options):
        used.add(queries.device.type)
        return best_matches(queries, *arguments, **options)

    def read(rooms):
        used.clear()
        torch.manual_seed(0)
        room = cycle(rooms)
        monkeypatch.setattr(features, "free_bytes", lambda card: next(room))
        return passes.evidence().documents

    monkeypatch.setattr(kernels, "best_matches", watched)
    monkeypatch.setattr(features, "DOCUMENTS_AT_ONCE", 3)
    on_cpu = read([0])
    assert used == {"cpu"}
    found = read(rooms)
    assert used == expected
    assert found.values == {name: pytest.approx(it, abs=1e-4) for name, it in on_cpu.values.items()}
    assert found.vectors == {name: pytest.approx(it, abs=1e-3) for name, it in on_cpu.vectors.items()}
