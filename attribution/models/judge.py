"""A model on this machine that answers yes or no, read from its first token's probabilities."""

from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any

import torch

from attribution.checkpoints.checkpoint import find_checkpoint
from attribution.core.devices import announce, best_device
from attribution.core.errors import InputError, first_line
from attribution.models.chat import LocalModel
from attribution.models.generation import asking_in_chat
from attribution.models.halving import halving_passes, out_of_memory
from attribution.models.loading import LOADING_ERRORS

QUESTIONS_AT_ONCE = 16
MAX_TOKENS = 512
NO_ROOM = "The GPU has no room left for the judge. Free some, or give a smaller model."


class Judge:
    """A chat model, or an instruction-tuned encoder-decoder. It is loaded on first use."""

    def __init__(self, name: str) -> None:
        self.name, self._checkpoint = name, find_checkpoint(name)
        self._answers: dict[str, float] = {}

    def says_yes(self, questions: Sequence[str]) -> list[bool]:
        return [odds > 0 for odds in self.log_odds(questions)]

    def log_odds(self, questions: Sequence[str]) -> list[float]:
        """The log-odds of yes against no, for each question."""
        ask = (
            self._ask_encoder_decoder
            if self._checkpoint.config.get("is_encoder_decoder")
            else self._ask_chat_model
        )
        new = sorted(set(questions) - self._answers.keys(), key=lambda question: (len(question), question))
        for indices, odds in halving_passes(
            [1] * len(new), QUESTIONS_AT_ONCE, lambda rows: ask([new[row] for row in rows]), refusal=NO_ROOM
        ):
            self._answers |= zip([new[index] for index in indices], odds, strict=True)
        return [self._answers[question] for question in questions]

    def _ask_chat_model(self, questions: list[str]) -> list[float]:
        model = self._chat_model.model
        answers = [
            model.encoder.encode_example(asking_in_chat(q).with_reply(word))
            for q in questions
            for word in ("Yes", "No")
        ]
        # Score the first token at which the two answers differ, since a template may open both alike.
        places = [
            len(commonprefix([yes.ids, no.ids])) for yes, no in zip(answers[::2], answers[1::2], strict=True)
        ]
        losses = model.token_losses(
            [answer.loss_on({places[n // 2]: 1.0}) for n, answer in enumerate(answers)]
        )
        return [float(no.sum() - yes.sum()) for yes, no in zip(losses[::2], losses[1::2], strict=True)]

    @torch.no_grad()
    def _ask_encoder_decoder(self, questions: list[str]) -> list[float]:
        tokenizer, network = self._encoder_decoder
        inputs = tokenizer(
            questions, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        )
        start = torch.full((len(questions), 1), network.config.decoder_start_token_id, device=network.device)
        logits = network(**inputs.to(network.device), decoder_input_ids=start, use_cache=False).logits[:, 0]
        yes, no = (
            logits[
                :, [tokenizer.encode(form, add_special_tokens=False)[0] for form in (word, word.title())]
            ].logsumexp(1)
            for word in ("yes", "no")
        )
        return (yes - no).tolist()

    @cached_property
    def _chat_model(self) -> LocalModel:
        return LocalModel(self.name)

    @cached_property
    def _encoder_decoder(self) -> tuple[Any, Any]:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        folder = self._checkpoint.folder
        try:
            network = AutoModelForSeq2SeqLM.from_pretrained(
                folder, use_safetensors=True, use_kernels=False, dtype=torch.float32
            )
            tokenizer = AutoTokenizer.from_pretrained(folder, truncation_side="left")
        except LOADING_ERRORS as error:
            raise InputError(
                f"{self.name} cannot be loaded ({first_line(error)}). Give another model."
            ) from error
        with out_of_memory(NO_ROOM):
            network.to(best_device())
        announce("The judge", network)
        return tokenizer, network.eval()
