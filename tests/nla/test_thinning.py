import pytest
import torch

import attribution
import tiny
from attribution.nla.decoding import decode, embedded_as
from attribution.nla.own.card import read_card
from attribution.nla.own.thinning import choose_blocks, keep_blocks

FAMILIES = {
    "llama": {},
    "gpt2": {},
    "gemma2": {"head_dim": 12, "num_key_value_heads": 2, "sliding_window": 4},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_blocks_that_do_nothing_go_and_decoding_is_as_before(family, tmp_path):
    folder = tiny.save_model(tmp_path, family, num_hidden_layers=5, initializer_range=0.3, **FAMILIES[family])
    model = tiny.load_stage(folder).at(1)
    for idle in (0, 3):
        for name, parameter in model.blocks[idle].named_parameters():
            parameter.data.mul_(0 if "norm" not in name else 1)
    ids = torch.arange(5, 17).view(2, 6)
    whole = model.hidden(ids)

    def written():
        prompts = model.network.get_input_embeddings()(ids)
        return decode(model, ids[0], embedded_as(model, prompts), torch.zeros(2), [0], 8, torch.Generator())

    before = written()
    kept = choose_blocks(model, 3, lambda: float((model.hidden(ids) - whole).norm()))
    keep_blocks(model, kept)
    assert kept == [1, 2, 4] and len(model.blocks) == 3
    assert written() == before


def test_a_thinned_nla_is_saved_and_explains_a_block_that_it_lacks(case, tmp_path):
    options = {"model": case.base, "home": tmp_path / "no-home"}
    nla = attribution.train_nla(
        case.corpus, output=tmp_path / "nla", minutes=0.05, blocks=1, embedder=case.embedder, **options
    )
    assert len(read_card(nla).blocks) == read_card(nla).layer == 1
    assert attribution.explain(case.report, nla=nla, **options)
