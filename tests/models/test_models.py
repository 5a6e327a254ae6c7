"""Who shares loaded models, and when they are loaded afresh."""

import shutil

import attribution
from attribution.indexing.options import amend
from references import load, save_adapter


def test_a_cache_keeps_its_own_models_until_their_files_change(base, case, tmp_path):
    save_adapter(load(base), tmp_path / "adapter")
    settings = amend(None, [], {"model": tmp_path / "adapter", "embedder": case.embedder})
    cache = attribution.ModelCache()
    first = cache.get(settings)
    assert cache.get(settings) is first
    assert attribution.ModelCache().get(settings) is not first
    shutil.rmtree(tmp_path / "adapter")
    save_adapter(load(base), tmp_path / "adapter", target_modules=["q_proj"])
    assert cache.get(settings).fingerprints.weights != first.fingerprints.weights
