"""Models that are named on the hub, which can move, go down, or be out of reach."""

import json
import shutil
from argparse import Namespace

import pytest
import torch
from huggingface_hub import constants

import attribution
import references
import tiny
from attribution import InputError
from attribution.checkpoints.checkpoint import at_latest_commits, find_folder, find_stage
from attribution.core.settings import ModelSettings
from hub_server import HubServer

ADAPTER, BASE = "lab/adapter", "lab/base"
SETTINGS = ModelSettings(model=ADAPTER)


def held(commits):
    return ModelSettings(model=ADAPTER, commits=commits)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HubServer() as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.fixture
def push(hub, base, tmp_path):
    """Trains the adapter anew, pushes it, and returns its commit."""
    hub.push(BASE, base)

    def push(seed):
        references.save_adapter(references.load(base), tmp_path / "run", seed)
        torch.save(Namespace(seed=seed), tmp_path / "run" / "training_args.bin")
        config = tmp_path / "run" / "adapter_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"base_model_name_or_path": BASE}))
        return hub.push(ADAPTER, tmp_path / "run")

    return push


def test_a_new_push_is_found_when_asked_for_and_the_old_commit_stays_in_reach(hub, push, tmp_path):
    first = {ADAPTER: push(0), BASE: hub.heads[BASE]}
    assert at_latest_commits(SETTINGS).commits == first
    before, second = find_stage(SETTINGS), push(1)
    assert at_latest_commits(held(first)).commits == first | {ADAPTER: second}

    hub.requests.clear()
    after = find_stage(SETTINGS).tuned
    assert after.weight_files[0].read_bytes() == (tmp_path / "run" / "adapter_model.safetensors").read_bytes()
    assert (after.folder / "training_args.bin").exists()
    assert find_stage(held(first)) == before
    assert not hub.requests


@pytest.mark.parametrize("trouble", ["offline", 503, 401])
def test_the_cache_serves_when_the_hub_does_not(hub, push, trouble, monkeypatch, caplog):
    push(0)
    known = at_latest_commits(SETTINGS).commits
    push(1)
    hub.failure = 500 if trouble == "offline" else trouble
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", trouble == "offline")
    assert at_latest_commits(held(known)).commits == at_latest_commits(SETTINGS).commits == known
    assert ("its cached commit" in caplog.text) == (trouble != "offline")


def test_a_cache_without_the_trainers_files_is_whole(hub, push):
    push(0)
    folder = find_folder(ADAPTER)
    (folder / "training_args.bin").unlink()
    hub.failure = 500
    assert find_folder(ADAPTER) == folder


@pytest.mark.parametrize("file", ["adapter_model.safetensors", "training_args.bin"])
def test_half_a_download_is_never_taken_for_the_model(hub, push, file):
    push(0)
    before, commit = find_folder(ADAPTER), push(1)
    hub.broken_file = file
    assert at_latest_commits(SETTINGS).commits[ADAPTER] == before.name
    assert find_folder(ADAPTER) == before
    hub.broken_file = None
    assert (find_folder(ADAPTER, commits={ADAPTER: commit}) / file).exists()


def test_a_commit_that_is_gone_is_named(hub, push, tmp_path):
    commit = push(0)
    shutil.rmtree(find_folder(ADAPTER))
    del hub.commits[commit]
    with pytest.raises(InputError, match=f"indexed at commit {commit}.*attribution index"):
        find_folder(ADAPTER, commits={ADAPTER: commit})


def test_folders_ask_the_hub_nothing(hub, base):
    assert at_latest_commits(ModelSettings(model=str(base))).commits == {}
    assert not hub.requests


def test_a_rebuild_takes_the_new_push_and_another_homes_traces_keep_the_old(hub, push, tmp_path):
    corpus = tiny.write_jsonl(tmp_path / "rows.jsonl", [tiny.chat(f"Add {n}.", f"{n}.") for n in range(6)])
    report, home = {"examples": [tiny.chat("Add 7.", "7.")]}, tmp_path / "home"
    push(0)
    attribution.index(corpus, model=ADAPTER, embedder=tiny.save_embedder(tmp_path / "embedder"), home=home)
    other = shutil.copytree(home, tmp_path / "other")
    assert attribution.index(home=home).sketched == 0
    push(1)
    assert attribution.index(home=home).sketched == 6
    hub.requests.clear()
    corpus.unlink()
    run = attribution.trace(report, home=other)
    assert len(run.candidates) == 6 and not hub.requests
    assert f"{corpus} has been changed or removed" in run.notices[0]


@pytest.mark.parametrize("method", ["awq", "mxfp4", "fp8"])
def test_a_quantiser_that_is_not_supported_is_refused_before_any_weights_come(hub, base, tmp_path, method):
    config = shutil.copytree(base, tmp_path / "packed") / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"quantization_config": {"quant_method": method}})
    )
    hub.push(BASE, config.parent)
    for find in (find_stage, at_latest_commits):
        with pytest.raises(InputError, match=f"^{BASE} is quantised with {method}"):
            find(ModelSettings(model=BASE))
    assert not any(path.endswith(".safetensors") for path in hub.requests)
