"""TRL's trainers, adapted to take our tokens, with no logging or telemetry. Slow to import."""

from copy import deepcopy
from itertools import product
from typing import Any, ClassVar

import torch
from datasets import Dataset
from torch.nn.functional import cross_entropy
from transformers import PrinterCallback, TrainerCallback
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer, SFTConfig, SFTTrainer

from attribution.core.devices import usable_cards
from attribution.core.progress import Advance, Progress
from attribution.corpus.document import IGNORED_LABEL
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import TokenSequence, group_by_length, pad

Row = dict[str, Any]
Documents = list[list[TokenSequence]]

MOST_LOGITS = 2**27
"""The most logits that are computed at once. With their gradients, these take about 2 GB."""
LEAST_WIDTH_TO_SPLIT = 256
"""In a narrower model, another pass costs more than the padding that it saves."""
UNWATCHED = {
    "save_strategy": "no",
    "logging_strategy": "no",
    "disable_tqdm": True,
    "remove_unused_columns": False,
    "pad_to_multiple_of": None,
}


class _Steps(TrainerCallback):
    def __init__(self, stop_after: int | None, advance: Advance) -> None:
        self._stop_after, self._advance = stop_after, advance

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        last = min(self._stop_after or state.max_steps, state.max_steps)
        self._advance(1 / last)
        control.should_training_stop = state.global_step >= last


class _Adapted:
    """What the three trainers share."""

    config_class: ClassVar[Any]

    @staticmethod
    def rows(documents: Documents, context: int | None) -> list[Row]:
        """The data set, in which no sequence is longer than `context`."""
        raise NotImplementedError

    @classmethod
    def create(cls: Any, rows: list[Row], encoder: Encoder, arguments: dict[str, Any], **model: Any) -> Any:
        config = cls.config_class(**arguments | UNWATCHED, use_cpu=not usable_cards())
        config.report_to = []  # Set here, since the environment can add a tracker to those given.
        config._n_gpu = min(1, config.n_gpu)  # TRL refuses to copy a model to several cards.
        tokenizer = deepcopy(encoder.tokenizer)
        tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)  # Any that the model has will do.
        return cls(args=config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer, **model)

    def run(self: Any, stop_after: int | None, progress: Progress) -> None:
        self.remove_callback(PrinterCallback)
        with progress("Training", 1) as advance:
            self.add_callback(_Steps(stop_after, advance))
            self.train()

    def _send_telemetry(self) -> None:
        """Disabled, since TRL would report the model and the hardware to the hub."""

    def floating_point_ops(self, inputs: Any) -> int:
        """Not counted, since that walks over every parameter at every step."""
        return 0


class Supervised(_Adapted, SFTTrainer):
    """SFT with a weight on each token's loss, where TRL has only a mask."""

    config_class = SFTConfig

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._pad: Any = self.data_collator  # type: ignore[has-type]
        self.data_collator = self._collate

    @staticmethod
    def rows(documents: Documents, context: int | None) -> list[Row]:
        # A rejected reply is left out, or it would be pushed away without limit.
        wanted = [sequence for document in documents for sequence in document if _is_wanted(sequence)]
        pieces = [p for s in wanted for p in (s.windows(context) if context and len(s) > context else [s])]
        weighted = any(weight not in (0, 1) for piece in pieces for weight in piece.weights)
        return [
            {"input_ids": piece.ids, "labels": _labels(piece)}
            | ({"weights": piece.weights} if weighted else {})
            for piece in pieces
        ]

    def _collate(self, rows: list[Row]) -> Row:
        batch = self._pad(rows)
        if "weights" in rows[0]:
            batch["weights"] = pad([row["weights"] for row in rows], torch.float32)
        return batch

    def compute_loss(self, model: Any, inputs: Row, num_items_in_batch: Any = None) -> torch.Tensor:
        labels, weights = inputs["labels"][:, 1:], inputs.pop("weights", None)
        is_trained = labels != IGNORED_LABEL
        count = num_items_in_batch or is_trained.sum()
        if self._is_quicker_unfused(is_trained):
            losses = self._losses_unpadded(model, inputs, is_trained)
        elif weights is None:
            return super().compute_loss(model, inputs, num_items_in_batch=num_items_in_batch)
        else:
            losses = -model(**inputs, fused_lm_head=True).log_probs.to(labels.device)[is_trained]
        return (losses if weights is None else losses * weights[:, 1:][is_trained]).sum() / count

    def _is_quicker_unfused(self, is_trained: torch.Tensor) -> bool:
        """Whether to skip TRL's fused head, which on a CPU also runs masked tokens and takes half a step."""
        is_plain = self.args.loss_type == "nll" and not self.label_smoother and not self.aux_loss_enabled
        logits = int(is_trained.sum()) * self.model.config.get_text_config().vocab_size
        return is_plain and is_trained.is_cpu and logits <= MOST_LOGITS

    def _losses_unpadded(self, model: Any, inputs: Row, is_trained: torch.Tensor) -> torch.Tensor:
        """[trained tokens] of losses, run in groups by length: padding can be half of a shuffled batch."""
        is_narrow = self.model.config.get_text_config().hidden_size < LEAST_WIDTH_TO_SPLIT
        # NEFTune's noise depends on the padded length.
        if is_narrow or "attention_mask" not in inputs or self.args.neftune_noise_alpha:
            return self._losses_at(model, inputs, is_trained)
        lengths, losses = inputs["attention_mask"].sum(1).tolist(), torch.zeros(is_trained.shape)
        for rows in map(sorted, group_by_length(lengths, inputs["input_ids"].numel())):
            width, places = max(lengths[row] for row in rows), torch.zeros_like(is_trained)
            places[rows] = is_trained[rows]
            group = {name: tensor[rows, :width] for name, tensor in inputs.items()}
            losses = losses.masked_scatter(
                places, self._losses_at(model, group, is_trained[rows, : width - 1])
            )
        return losses[is_trained]

    def _losses_at(self, model: Any, inputs: Row, is_trained: torch.Tensor) -> torch.Tensor:
        labels = inputs.pop("labels")[:, 1:][is_trained]
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, given: given[0][:, :-1][is_trained][None]):
            logits = model(**inputs | {"use_cache": False}).logits[0]
        return cross_entropy(logits.float(), labels, reduction="none")


class Paired(_Adapted, DPOTrainer):
    """DPO with any loss mask on either side of a pair, where TRL has one prompt and two completions."""

    config_class = DPOConfig

    def __init__(self, **options: Any) -> None:
        super().__init__(data_collator=self._collate, **options)

    @staticmethod
    def rows(documents: Documents, context: int | None) -> list[Row]:
        absent = [TokenSequence([0, 0], [0.0, 0.0])]  # A reply with no partner is compared with nothing.
        rows = []
        for document in filter(None, (_cut(document, context) for document in documents)):
            chosen, rejected = ([s for s in document if _is_wanted(s) == side] for side in (True, False))
            for pair in product(chosen or absent, rejected or absent):
                rows.append(
                    {"ids": [s.ids for s in pair], "mask": [list(map(bool, s.weights)) for s in pair]}
                )
        return rows

    @staticmethod
    def _collate(rows: list[Row]) -> Row:
        ids, masks = ([row[name][side] for side in (0, 1) for row in rows] for name in ("ids", "mask"))
        return {
            "input_ids": pad(ids, torch.long),
            "attention_mask": pad([[1] * len(row) for row in ids], torch.long),
            "completion_mask": pad(masks, torch.long),
        }

    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        return dataset


class Unpaired(_Adapted, KTOTrainer):
    config_class = KTOConfig

    @staticmethod
    def rows(documents: Documents, context: int | None) -> list[Row]:
        rows = []
        for sequence in (sequence for document in documents for sequence in _cut(document, context)):
            start, ids = next(p for p in range(1, len(sequence)) if sequence.weights[p]), sequence.ids
            rows.append(
                {"prompt_ids": ids[:start], "completion_ids": ids[start:], "label": _is_wanted(sequence)}
            )
        return rows

    def _prepare_dataset(self, dataset: Dataset, _tokenizer: Any, config: Any, *_: Any) -> Dataset:
        """Shuffles once, and gives each prompt its neighbour's reply too, from which KTO estimates the KL."""
        dataset, size = (
            dataset.shuffle(seed=config.seed).flatten_indices(),
            config.per_device_train_batch_size,
        )
        replies = list(dataset["completion_ids"])
        batches = [replies[start : start + size] for start in range(0, len(replies), size)]
        others = [batch[place - 1] for batch in batches for place in range(len(batch))]
        return dataset.add_column("KL_completion_ids", others) if self.calculate_KL else dataset


TRAINERS: dict[str, type[_Adapted]] = {"sft": Supervised, "dpo": Paired, "kto": Unpaired}


def _is_wanted(sequence: TokenSequence) -> bool:
    return sum(sequence.weights[1:]) > 0


def _labels(sequence: TokenSequence) -> list[int]:
    pairs = zip(sequence.labels or sequence.ids, sequence.weights, strict=True)
    return [label if weight else IGNORED_LABEL for label, weight in pairs]


def _cut(document: list[TokenSequence], context: int | None) -> list[TokenSequence]:
    """Truncates to `context`. A preference is over whole replies, so it cannot be trained in windows."""
    return [cut for sequence in document if (cut := sequence.cut(context)).trained_tokens]
