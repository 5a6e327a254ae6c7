"""What a long build needs: a forecast, room on the disk, and more than one worker."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import attribution
import references
import tiny
from attribution import InputError
from attribution.gradients.projection import Projector
from attribution.indexing import forecast
from attribution.indexing.devices import worker_cards
from attribution.models import loading
from attribution.models.embedder import Embedder
from attribution.models.language_model import LanguageModel
from attribution.store.build import Build
from attribution.store.home import Home


def test_a_long_build_says_its_cost_and_the_disk_is_near_what_it_said(case, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(forecast, "LONG_TOKENS", 1)
    monkeypatch.setattr(forecast, "_size", lambda count: f"{count:.0f} B")
    attribution.index(case.corpus, home=tmp_path, sketch=True, **case.options)
    [message] = [text for text in caplog.messages if "to sketch" in text]
    used = sum(path.stat().st_size for pattern in ("*.arrow", "*.faiss") for path in tmp_path.rglob(pattern))
    assert "min on one worker" in message and int(message.split()[-4]) == pytest.approx(used, rel=0.1)


def test_the_first_int8_pass_is_not_taken_for_the_pace(monkeypatch):
    clock, costs = [0.0], iter([10.0, 1.0])
    monkeypatch.setattr(forecast, "time", SimpleNamespace(monotonic=lambda: sum(clock)))
    workload = forecast.Workload(documents=50, tokens=500, sample=[((), 10)])
    assert workload.seconds(lambda _: clock.append(next(costs)), in_int8=True) == 50


def test_too_small_a_disk_is_refused_before_any_sketch(case, home, monkeypatch):
    build = Home.at(home).current_build_id()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    monkeypatch.setattr(Projector, "project", None)
    with pytest.raises(InputError, match=r"needs about \d+ MB of disk, and 1 MB is free"):
        attribution.index(home=home, sketch_width=16384)
    assert Home.at(home).current_build_id() == build


def test_workers_of_their_own_build_what_one_process_does(case, home, tmp_path):
    options = {"sketch_width": 2048, "shard_tokens": 300, "devices": "cpu,cpu"} | case.options
    attribution.index(case.corpus, home=tmp_path / "spread", **options)
    spread, alone = (Build.current(Home.at(place)).embeddings for place in (tmp_path / "spread", home))
    assert len(spread.segments) > 1
    for key in alone.keys.to_pylist()[::20]:
        np.testing.assert_allclose(*(s.take(s.rows_of([key]))[0] for s in (spread, alone)), atol=2e-3)


def test_devices_are_counted_among_the_visible_cards():
    assert worker_cards("0+1, cuda:2", ["4", "5", "7"]) == ["4,5", "7"]
    assert worker_cards("all", ["4", "5"]) == ["4", "5"]
    for devices, message in [("0,2", "has 2"), ("gpu", "cannot be read")]:
        with pytest.raises(InputError, match=message):
            worker_cards(devices, ["0", "1"])


def test_only_a_model_too_large_for_one_card_is_spread(case, monkeypatch):
    checkpoint = tiny.load_stage(case.base).stage.tuned
    size = sum(parameter.numel() for parameter in references.load(case.base).parameters()) * 4
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda card: (size, size))
    assert loading._needs_several_cards(checkpoint, torch.float32)
    assert not loading._needs_several_cards(checkpoint, torch.bfloat16)


def test_the_embedder_halves_its_batch_when_memory_runs_out(case, monkeypatch):
    embedder, texts = Embedder(str(case.embedder)), [f"text {n}" for n in range(9)]
    expected, encode = embedder.embed(texts), embedder._model.encode

    def cramped(texts, batch_size, **options):
        if batch_size > 2:
            raise torch.OutOfMemoryError
        return encode(texts, batch_size=batch_size, **options)

    monkeypatch.setattr(embedder._model, "encode", cramped)
    np.testing.assert_allclose(embedder.embed(texts), expected, atol=1e-2)


def test_batch_tokens_bound_every_pass_of_a_trace_until_they_are_reset(case, home, monkeypatch):
    sizes, hidden = [], LanguageModel.hidden
    monkeypatch.setattr(
        LanguageModel, "hidden", lambda it, ids, *more: sizes.append(ids.numel()) or hidden(it, ids, *more)
    )
    for tokens, is_bounded in [(100, True), (0, False)]:
        assert attribution.index(home=home, batch_tokens=tokens).sketched == 0
        attribution.trace(case.report, home=home, shortlist=20)
        assert (max(sizes) <= 100) == is_bounded
