"""FAISS on a GPU. In the simulation a copy is a real FAISS index, which counts its uses and can fail."""

from collections import Counter
from unittest.mock import Mock

import faiss
import numpy as np
import pytest
import torch

import simulated_gpu
from attribution.retrieval import index
from attribution.retrieval.index import PassageIndex, write_index
from attribution.store.segments import Segments, write_segment

COUNT, PER_SEGMENT = 4000, 1000
LIVE = np.arange(COUNT) % 4 > 0


class Card:
    def __init__(self, monkeypatch, fail_at=None, free_bytes=2**40):
        """`fail_at` is a call's name, and which such call fails."""
        self.calls, self.fail_at, self.copies, self.devices = Counter(), fail_at, [], []
        simulated_gpu.attach(monkeypatch, free_bytes)
        monkeypatch.setattr(faiss, "get_num_gpus", lambda: 4)
        monkeypatch.setattr(faiss, "StandardGpuResources", Mock(), raising=False)
        monkeypatch.setattr(faiss, "index_cpu_to_gpu", self.copy, raising=False)
        train = faiss.IndexIVFScalarQuantizer.train
        monkeypatch.setattr(
            faiss.IndexIVFScalarQuantizer,
            "train",
            lambda it, vectors: (self.counted("train", train) if it.clustering_index else train)(it, vectors),
        )

    def counted(self, name, function):
        def call(*arguments):
            self.calls[name] += 1
            if (name, self.calls[name]) == self.fail_at:
                raise RuntimeError("alloc fail\nand more")
            return function(*arguments)

        return call

    def copy(self, resources, device, original):
        copy = self.counted("copy", faiss.deserialize_index)(faiss.serialize_index(original))
        vars(copy).update({name: self.counted(name, getattr(copy, name)) for name in ("search", "assign")})
        self.copies.append(copy)
        self.devices.append(device)
        return copy


@pytest.fixture
def segments(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "EXACT_UP_TO", 100)
    draw = np.random.default_rng(0)
    vectors = draw.normal(size=(20, 32)).repeat(COUNT // 20, 0) + 0.3 * draw.normal(size=(COUNT, 32))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)
    for rows in np.arange(COUNT).reshape(-1, PER_SEGMENT):
        write_segment(tmp_path, list(map(str, rows)), vectors[rows])
    return Segments.intact_in(tmp_path)


@pytest.fixture
def built(segments, tmp_path):
    """The index that a CPU makes."""
    with pytest.MonkeyPatch.context() as patch:
        simulated_gpu.detach(patch)
        write_index(segments, LIVE, tmp_path / "built")
    return tmp_path / "built"


def searches(passages, segments, k=20, allowed=None):
    queries = segments.take(np.arange(0, COUNT, 800))[0].astype(np.float32)
    return [passages.search(query[None], k, allowed)[0][1].tolist() for query in queries]


def test_the_index_goes_to_one_card_once_and_only_when_it_is_of_use(segments, built, monkeypatch, caplog):
    card, passages = Card(monkeypatch), PassageIndex(built)
    expected = searches(PassageIndex(built, use_gpu=False), segments)
    searches(passages, segments, allowed=np.arange(COUNT) % 2 == 0)
    searches(passages, segments, k=index.GPU_LIMIT + 1)
    assert not card.calls
    assert searches(passages, segments) == expected
    assert (card.devices, card.calls["search"], simulated_gpu.notices(caplog)) == ([1], 5, [])


@pytest.mark.parametrize(
    ("trouble", "calls"),
    [
        ({"free_bytes": 2**20}, {}),
        ({"fail_at": ("copy", 1)}, {"copy": 1}),
        ({"fail_at": ("search", 2)}, {"copy": 1, "search": 2}),
    ],
)
def test_searches_go_on_with_one_notice(segments, built, monkeypatch, caplog, trouble, calls):
    card = Card(monkeypatch, **trouble)
    assert searches(PassageIndex(built), segments) == searches(PassageIndex(built, use_gpu=False), segments)
    [notice] = simulated_gpu.notices(caplog)
    assert card.calls == calls and "on the CPU" in notice and "\n" not in notice


def test_a_faiss_without_gpus_is_left_on_the_cpu(segments, built, monkeypatch, caplog):
    card = Card(monkeypatch)
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 0)
    searches(PassageIndex(built), segments)
    assert not card.calls and not simulated_gpu.notices(caplog)


@pytest.mark.parametrize(
    ("fail_at", "calls"),
    [
        (None, {"copy": 1, "train": 1, "assign": 4}),
        (("copy", 1), {"copy": 1}),
        (("train", 1), {"copy": 1, "train": 1}),
        (("assign", 3), {"copy": 1, "train": 1, "assign": 3}),
    ],
)
def test_a_build_ends_the_same_wherever_the_card_fails(
    segments, built, tmp_path, monkeypatch, caplog, fail_at, calls
):
    card = Card(monkeypatch, fail_at)
    write_index(segments, LIVE, tmp_path / "index")
    assert (tmp_path / "index").read_bytes() == built.read_bytes()
    assert card.calls == calls and len(simulated_gpu.notices(caplog)) == bool(fail_at)
    assert all(copy.thisown for copy in card.copies)  # Or its memory would never be freed.


def test_a_kept_quantiser_is_filled_on_the_card(segments, built, tmp_path, monkeypatch):
    card = Card(monkeypatch)
    write_index(segments, LIVE, tmp_path / "index", previous=built)
    assert (tmp_path / "index").read_bytes() == built.read_bytes()
    assert card.calls == {"copy": 1, "assign": 4}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("exact_up_to", [10_000, 100])
def test_faiss_builds_and_searches_on_a_gpu(segments, built, tmp_path, monkeypatch, caplog, exact_up_to):
    if not faiss.get_num_gpus():
        pytest.skip("needs faiss-gpu")
    monkeypatch.setattr(index, "EXACT_UP_TO", exact_up_to)
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", copies := Mock(wraps=faiss.index_cpu_to_gpu))
    write_index(segments, LIVE, tmp_path / "index")
    found = searches(PassageIndex(tmp_path / "index"), segments)
    expected = searches(PassageIndex(built, use_gpu=False), segments)
    assert sum(len({*ours} & {*theirs}) for ours, theirs in zip(found, expected, strict=True)) >= 90
    assert copies.call_count == 1 + (exact_up_to < COUNT) and not simulated_gpu.notices(caplog)
