"""Loading within a card's memory."""

import pytest
import torch
from peft import PeftModel

import tiny
from attribution import InputError
from attribution.checkpoints.checkpoint import find_checkpoint
from attribution.core.settings import ModelSettings
from attribution.models import loading
from references import assert_same_function, load, save_adapter

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def no_room(*_, **__):
    raise torch.OutOfMemoryError


@pytest.mark.parametrize(
    ("cards", "is_large", "config", "loaded_in"),
    [
        (1, False, {}, torch.bfloat16),
        (1, False, {"use_dora": True}, torch.float32),
        (0, True, {}, torch.bfloat16),
        (0, False, {}, torch.float32),
    ],
)
def test_plain_lora_on_a_card_or_a_large_base_is_never_held_in_fp32(
    base, cards, is_large, config, loaded_in, tmp_path, monkeypatch
):
    trained, encoder = save_adapter(load(base), tmp_path, **config), tiny.load_stage(base).encoder
    load_weights, types = loading.load_weights, []

    def watched(checkpoint, settings, dtype, **options):
        types.append(dtype)
        return load_weights(checkpoint, settings, dtype, **options)

    monkeypatch.setattr(loading, "load_weights", watched)
    monkeypatch.setattr(loading, "usable_cards", lambda: cards)
    if is_large:
        monkeypatch.setattr(loading, "LARGE_PARAMETERS", 1)
    settings = ModelSettings(model=str(tmp_path), precision="bf16")
    model = loading.load_for_inference(find_checkpoint(str(tmp_path)), settings, encoder)
    assert types == [loaded_in]
    assert_same_function(model.network, trained, tolerance=0.05)


def test_no_room_for_an_adapter_is_not_blamed_on_its_files(base, tmp_path, monkeypatch):
    save_adapter(load(base), tmp_path)
    monkeypatch.setattr(PeftModel, "from_pretrained", no_room)
    with pytest.raises(InputError, match="does not fit in the GPU's free memory"):
        tiny.load_stage(tmp_path)


def test_no_room_to_merge_does_not_suggest_a_precision_that_would_change_nothing(base, tmp_path, monkeypatch):
    save_adapter(load(base), tmp_path, use_dora=True)
    monkeypatch.setattr("transformers.PreTrainedModel.to", no_room)
    with pytest.raises(InputError, match=r"held in fp32.*CUDA_VISIBLE_DEVICES"):
        tiny.load_stage(tmp_path, precision="bf16")


def test_no_room_to_unpack_a_quantised_base_says_what_to_do(base, monkeypatch):
    pytest.importorskip("bitsandbytes")
    monkeypatch.setattr("transformers.PreTrainedModel.dequantize", no_room)
    settings = ModelSettings(model=str(base), quantize="4bit")
    with pytest.raises(InputError, match=r"held in fp32.*CUDA_VISIBLE_DEVICES"):
        loading.load_merged(find_checkpoint(str(base)), settings, torch.bfloat16)
