from types import SimpleNamespace

import torch
from torch.nn.functional import normalize

from attribution.explanations.support import supported
from attribution.explanations.themes import find_themes
from attribution.nla.explaining import Explanation

MEANINGS = {
    "reply": [1.0, 0, 0, 0],
    "dutch": [0, 1.0, 0, 0],
    "tulips": [0, 0.7, 0, 0.3],
    "быть": [0, 1.0, 0, 0],
    "pots": [0, 0, 1.0, 0],
}


def test_a_theme_stands_only_if_its_word_reconstructs_what_training_added():
    def reconstruct(texts):
        return normalize(
            torch.stack([torch.tensor([MEANINGS[w] for w in t.lower().split()]).sum(0) for t in texts])
        )

    fields = {"token": "x", "in_reply": False, "faithfulness": 0, "sample": 0, "base_text": "reply"}
    said = [
        Explanation(example=n % 2, position=n, text="reply pots tulips Dutch быть", **fields)
        for n in range(4)
    ]
    read = SimpleNamespace(tuned=torch.tensor([[1, 0.2, 0, 0]] * 4), base=torch.tensor([[1.0, 0, 0, 0]] * 4))
    nla = SimpleNamespace(centre=None, reconstruct=reconstruct)
    assert len(themes := find_themes(said)) == 4
    assert [theme.word for theme in supported(themes, said, read, nla)] == ["Dutch", "tulips"]
