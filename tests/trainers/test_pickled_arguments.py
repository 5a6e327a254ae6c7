"""Saved arguments are read as `torch.load` would read them, and nothing in them runs."""

import enum
import os
import zipfile

import pytest
import torch
from transformers import TrainingArguments

from attribution import InputError
from attribution.trainers.pickled_arguments import read_arguments


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_every_plain_field_is_the_one_that_was_saved(tmp_path, protocol):
    schedule = {"lr_scheduler_type": "cosine", "lr_scheduler_kwargs": {"steps": [1, 2**40], "rate": -0.5}}
    saved = TrainingArguments(tmp_path / "語", use_cpu=True, **schedule)
    saved.dtype = torch.bfloat16
    torch.save(saved, tmp_path / "args.bin", pickle_protocol=protocol)
    name, fields = read_arguments(tmp_path / "args.bin")
    plain = {
        key: value.value if isinstance(value, enum.Enum) else value
        for key, value in vars(saved).items()
        if isinstance(value, str | int | float | dict | list | None)
    }
    assert name == "transformers.training_args.TrainingArguments" and len(plain) > 80
    assert {key: fields[key] for key in plain} == plain and fields["dtype"] == "torch.bfloat16"


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_call_in_it_is_not_made_and_a_loop_ends(tmp_path):
    saved = TrainingArguments(tmp_path, use_cpu=True, learning_rate=0.25)
    saved.hook, saved.itself = MakesAFolder(tmp_path / "made"), [saved] * 1000
    torch.save(saved, tmp_path / "args.bin")
    assert read_arguments(tmp_path / "args.bin")[1]["learning_rate"] == 0.25
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "pickled", [None, b"", b"\x80\x02}q\x00(X", b"\x80\x02K\x01.", b"\x80\x02K\x01K\x01\x93."]
)
def test_a_damaged_file_names_the_remedy(tmp_path, pickled):
    path = tmp_path / "args.bin"
    path.write_text("version https://git-lfs")
    if pickled is not None:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("args/data.pkl", pickled)
    with pytest.raises(InputError, match=r"args\.bin is not.*--trainer-record none"):
        read_arguments(path)
