"""Scans of stored sketches, against NumPy."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch

import attribution
import attribution_kernels as kernels
import simulated_gpu
from attribution.sketches import similarity
from attribution.sketches.similarity import SketchScanner
from attribution.store.segments import Segments, write_segment

WIDTH, SIZES = 64, [7, 200, *[9] * 40, 150, 3]


@pytest.fixture
def segments(tmp_path):
    """Small and large segments of a few sketches, repeated so that scores tie."""
    draw, first = np.random.default_rng(0), 0
    codes, scales = draw.integers(-127, 128, (40, WIDTH), np.int8), draw.random(40, np.float32)
    for size in SIZES:
        chosen = draw.integers(40, size=size)
        write_segment(tmp_path, [str(first + row) for row in range(size)], codes[chosen], scales[chosen])
        first += size
    return Segments.intact_in(tmp_path)


def spy(monkeypatch, module, name):
    monkeypatch.setattr(module, name, watched := Mock(wraps=getattr(module, name)))
    return watched


def assert_scans_are_exact(scanner, segments):
    draw, count = np.random.default_rng(1), sum(SIZES)
    codes, scales = segments.take(np.arange(count))
    for share, k in [(1, 50), (0.5, 1000), (0.02, 5)]:
        query, eligible = torch.from_numpy(draw.normal(size=WIDTH)), draw.random(count) < share
        query_codes, query_scale = (it.numpy()[0] for it in kernels.quantize(query[None]))
        scores = (codes.astype(int) @ query_codes).astype(np.float32) * query_scale * scales
        order = np.argsort(-scores, kind="stable")
        rows = order[eligible[order]][:k]
        found = scanner.most_similar(query, k, eligible)
        assert list(found) == segments.keys_at(rows)
        assert list(found.values()) == pytest.approx(scores[rows], rel=1e-6)


def test_small_segments_are_scanned_in_blocks(segments, monkeypatch, caplog):
    simulated_gpu.detach(monkeypatch)
    monkeypatch.setattr(similarity, "BLOCK_BYTES", 100 * WIDTH)
    monkeypatch.setattr(similarity, "SMALL_SEGMENT_BYTES", 20 * WIDTH)
    top_k, scanner = spy(monkeypatch, kernels, "top_k"), SketchScanner(segments)
    scanner.most_similar(torch.ones(WIDTH), 5, np.ones(sum(SIZES), bool))
    assert top_k.call_count == 2 + 4  # The large segments, and 370 rows in blocks of 100.
    assert_scans_are_exact(scanner, segments)
    assert not simulated_gpu.notices(caplog)


def test_sketches_are_copied_once_and_scanned_whole(segments, monkeypatch, caplog):
    simulated_gpu.attach(monkeypatch)
    uploaded, top_k = spy(monkeypatch, similarity, "_uploaded"), spy(monkeypatch, kernels, "top_k")
    assert_scans_are_exact(SketchScanner(segments), segments)
    assert (uploaded.call_count, top_k.call_count, simulated_gpu.notices(caplog)) == (1, 3, [])


def test_sketches_that_would_crowd_the_model_stay_on_the_cpu(segments, monkeypatch, caplog):
    simulated_gpu.attach(monkeypatch, free_bytes=1.5 * sum(SIZES) * WIDTH)
    uploaded = spy(monkeypatch, similarity, "_uploaded")
    assert_scans_are_exact(SketchScanner(segments), segments)
    [notice] = simulated_gpu.notices(caplog)
    assert "scanned on the CPU" in notice and not uploaded.called


@pytest.mark.parametrize("failing", [(similarity, "_uploaded"), (kernels, "top_k")], ids=["copy", "scan"])
def test_the_cpu_takes_over_after_a_failure(segments, monkeypatch, caplog, failing):
    simulated_gpu.attach(monkeypatch)
    uploaded, watched = spy(monkeypatch, similarity, "_uploaded"), spy(monkeypatch, *failing)

    def fail_once(*arguments):
        watched.side_effect = None
        raise torch.OutOfMemoryError("CUDA out of memory")

    watched.side_effect = fail_once
    assert_scans_are_exact(SketchScanner(segments), segments)
    [notice] = simulated_gpu.notices(caplog)
    assert "CUDA out of memory" in notice and uploaded.call_count <= 1


def test_all_of_a_traces_scans_share_one_copy(case, home, monkeypatch):
    simulated_gpu.detach(monkeypatch)
    expected = attribution.trace(case.report, home=home, explain=False, replay_tokens=0).candidates
    simulated_gpu.attach(monkeypatch)
    monkeypatch.setattr("faiss.get_num_gpus", lambda: 0)
    uploaded, scans = spy(monkeypatch, similarity, "_uploaded"), spy(monkeypatch, similarity, "_best")
    found = attribution.trace(case.report, home=home, explain=False, replay_tokens=0).candidates
    assert uploaded.call_count == 1 < scans.call_count
    assert [(it.doc_id, it.found_by) for it in found] == [(it.doc_id, it.found_by) for it in expected]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_sketches_stay_on_a_gpu_until_the_scanner_goes(segments, caplog):
    scanner = SketchScanner(segments)
    assert_scans_are_exact(scanner, segments)
    held = torch.cuda.memory_allocated()
    del scanner
    assert held - torch.cuda.memory_allocated() >= sum(SIZES) * WIDTH
    assert not simulated_gpu.notices(caplog)
