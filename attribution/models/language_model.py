"""A causal language model, and the few things that we ask of one."""

from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from attribution.checkpoints.checkpoint import context_length
from attribution.core.devices import avoid_cudnn_attention
from attribution.core.errors import InputError
from attribution.models.halving import Result, halving_passes
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import Batch, Sequences, TokenSequence, batch_of, pad

LOGIT_CHUNK = 256
"""Tokens whose logits are computed at once. Each takes a row as wide as the vocabulary."""
EAGER_ATTENTION_TOKENS = 512
"""On a CPU, eager attention's backward pass is 1.7 times as quick as SDPA's at 40 tokens, and equal here."""


class _LayerReached(Exception):
    """Ends a forward pass whose remaining blocks are not needed."""


class LanguageModel:
    def __init__(
        self,
        network: Any,
        encoder: Encoder,
        place_weights: Callable[[], None] | None = None,
        batch_tokens: int | None = None,
    ) -> None:
        """Models that share a network each give `place_weights`, which puts their own weights in it."""
        self._network, self._place_weights = network, place_weights
        self.encoder = encoder
        self.config = network.config.get_text_config()
        self.batch_tokens = batch_tokens or (1024 if self.device.type == "cpu" else 8192)
        self.generation_tokens = 8192
        """Tokens in a batch of prompts and replies. Like `batch_tokens`, it falls when memory runs out."""
        self.allows_int8 = False
        """True if linear layers run in int8, whose error makes further rounding to bf16 negligible."""

    @property
    def network(self) -> Any:
        """The network, with this model's weights in it. Do not keep it: another model may share it."""
        if self._place_weights:
            self._place_weights()
        return self._network

    @property
    def device(self) -> torch.device:
        return self._network.get_input_embeddings().weight.device

    @property
    def context(self) -> int:
        return context_length(vars(self.config))

    @cached_property
    def blocks(self) -> nn.ModuleList:
        for module in self.network.get_decoder().modules():
            if isinstance(module, nn.ModuleList) and len(module) == self.config.num_hidden_layers:
                return module
        raise InputError(
            f"{type(self.network).__name__} has no list of blocks. Use a decoder-only transformer."
        )

    @cached_property
    def _body(self) -> nn.Module:
        """The network without its output layer. Some wrappers, like Llama 4's, are their own `base_model`."""
        body = self._network.base_model
        while self._network.get_output_embeddings() in body.modules():
            body = next(child for child in body.children() if self.blocks in child.modules())
        return body

    def hidden(self, ids: Tensor, positions: Tensor | None = None) -> Tensor:
        """The final hidden states, [rows, tokens, width], for [rows, tokens] of ids."""
        self._refuse_unknown(ids)
        self.choose_attention(ids.shape[1])
        if self._place_weights:
            self._place_weights()
        placed = {} if positions is None else {"position_ids": positions.to(ids.device)}
        return self._body(input_ids=ids, use_cache=False, **placed).last_hidden_state.to(self.device)

    def logits(self, hidden: Tensor) -> Tensor:
        """[..., vocabulary] in fp32, from the final hidden states."""
        return self._logits_as_computed(hidden).float()

    def _logits_as_computed(self, hidden: Tensor) -> Tensor:
        logits = self.network.get_output_embeddings()(hidden).to(self.device)
        if cap := getattr(self.config, "final_logit_softcapping", None):
            return cap * torch.tanh(logits.float() / cap)
        scale = (getattr(self.config, "logit_scale", None) or 1) / (
            getattr(self.config, "logits_scaling", None) or 1
        )
        return logits if scale == 1 else logits.float() * scale

    @torch.no_grad()
    def check_logits(self) -> None:
        """Refuses an architecture whose own logits differ from those that `logits` computes."""
        ids = torch.arange(1, 4, device=self.device)[None]
        ours, own = self.logits(self.hidden(ids)), self.network(input_ids=ids, use_cache=False).logits.float()
        if (ours - own).norm() > 0.05 * own.norm():
            raise InputError(
                f"{type(self.network).__name__} forms its logits in a way that is not supported, "
                "so its gradients would be wrong. Use one of the families in docs/models.md."
            )

    @torch.no_grad()
    def losses(self, batch: Batch) -> Tensor:
        """[rows, tokens]: each token's negative log-probability, or zero where its weight is zero."""
        hidden, targets, trained = self._predicting(batch)
        losses = torch.zeros_like(batch.weights)
        losses[:, 1:][trained] = torch.cat(
            [
                cross_entropy(self.logits(rows), own, reduction="none").cpu()
                for rows, own in zip(hidden.split(LOGIT_CHUNK), targets.split(LOGIT_CHUNK), strict=True)
            ]
        )
        return losses

    @torch.enable_grad()
    def backward(self, batch: Batch) -> None:
        """Backpropagates the weighted sum of `losses`. A mean would tie each row's gradient to the others."""
        hidden, targets, trained = self._predicting(batch)
        gradients = []
        for rows, own in zip(hidden.detach().split(LOGIT_CHUNK), targets.split(LOGIT_CHUNK), strict=True):
            logits = self._logits_as_computed(rows.requires_grad_())
            # Cross-entropy's gradient. The target's is minus the others' sum, since bf16 cannot hold p - 1.
            errors = logits.detach().softmax(1).scatter_(1, own[:, None], 0.0)
            errors.scatter_(1, own[:, None], -errors.sum(1, keepdim=True))
            gradients += torch.autograd.grad(logits, rows, errors)
        weights = batch.weights[:, 1:][trained].to(self.device)
        hidden.backward((torch.cat(gradients) * weights[:, None]).to(hidden))

    def _predicting(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Hidden states [trained, width], their targets [trained], and their mask [rows, tokens - 1]."""
        trained = batch.weights[:, 1:] != 0
        targets = batch.labels[:, 1:][trained].to(self.device)
        self._refuse_unknown(targets)
        positions = None if batch.positions is None else batch.positions[:, :-1]
        hidden = self.hidden(batch.ids[:, :-1].to(self.device), positions)
        return hidden[trained.to(self.device)], targets, trained

    def document_losses(self, documents: Sequence[Sequence[TokenSequence]]) -> Tensor:
        """[documents]: each one's token losses, summed by their weights. A rejected reply's are negative."""
        losses = iter(self.token_losses([sequence for document in documents for sequence in document]))
        return torch.tensor(
            [sum(float(next(losses).numpy() @ it.weights) for it in own) for own in documents]
        )

    def token_losses(self, sequences: Sequence[TokenSequence]) -> list[Tensor]:
        """`losses` for sequences of any length, one tensor each."""
        results = [torch.zeros(len(sequence)) for sequence in sequences]
        owners, windows = self.windows([[sequence] for sequence in sequences])
        for indices, losses in self.passes(windows, lambda indices: self.losses(batch_of(windows, indices))):
            for index, row in zip(indices, losses, strict=True):
                window = windows[index]
                results[owners[index]][window.start : window.start + len(window)] += row[: len(window)]
        return results

    def passes(
        self, rows: Sequence[Sized], run: Callable[[list[int]], Result]
    ) -> Iterator[tuple[list[int], Result]]:
        """`halving_passes` over the rows. Later passes of this model start from the size that fitted."""

        def lower(tokens: int) -> None:
            self.batch_tokens = min(self.batch_tokens, tokens)

        return halving_passes([len(row) for row in rows], self.batch_tokens, run, lower)

    def windows(self, documents: Sequence[Sequences]) -> tuple[list[int], list[TokenSequence]]:
        """Every window of every sequence, with the index of the document that each belongs to."""
        owned = [
            (owner, window)
            for owner, sequences in enumerate(documents)
            for sequence in sequences
            for window in sequence.windows(self.context)
        ]
        return [owner for owner, _ in owned], [window for _, window in owned]

    @torch.no_grad()
    def activations(self, rows: Sequence[list[int]], layer: int) -> list[Tensor]:
        """The residual stream leaving block `layer`, as one fp32 [tokens, width] tensor for each row."""

        def read(indices: list[int]) -> Tensor:
            ids = pad([rows[index] for index in indices], torch.long).to(self.device)
            with self.recording(layer, stop=True) as recorded, suppress(_LayerReached):
                self.hidden(ids)
            return recorded[0].float().cpu()

        results = {}
        for indices, batch in self.passes(rows, read):
            for index, states in zip(indices, batch, strict=True):
                results[index] = states[: len(rows[index])]
        return [results[index] for index in range(len(rows))]

    @contextmanager
    def recording(self, layer: int, stop: bool = False) -> Iterator[list[Tensor]]:
        recorded: list[Tensor] = []

        def record(_block: nn.Module, _inputs: Any, output: Any) -> None:
            recorded.append(self.residual_stream(output))
            if stop:
                raise _LayerReached

        with self.blocks[layer].register_forward_hook(record):
            yield recorded

    def residual_stream(self, output: Any) -> Tensor:
        """A view of a block's output, as [rows, tokens, width]. Gemma 3n carries several streams."""
        states = output[0] if isinstance(output, tuple) else output
        return states[getattr(self.config, "altup_active_idx", 0)] if states.dim() == 4 else states

    @contextmanager
    def embedding_as(self, embeddings: Tensor) -> Iterator[None]:
        """Replaces the token embeddings with `embeddings`, [rows, tokens, width], in the next pass.

        `inputs_embeds` would not do, since some models look each token up again in every block.
        """
        waiting, table = [embeddings], self.network.get_input_embeddings()
        with table.register_forward_hook(lambda *_: waiting.pop() if waiting else None):
            yield

    def choose_attention(self, tokens: int | None) -> None:
        """Picks the attention implementation for a pass over `tokens` tokens, or for decoding if None."""
        if getattr(self.config, "attn_logit_softcapping", None):
            self.config._attn_implementation = "eager"  # The fused forms leave the cap out.
        elif self.device.type == "cuda":
            avoid_cudnn_attention()
        elif getattr(self.network, "_supports_sdpa", False):
            self.config._attn_implementation = (
                "eager" if tokens and tokens <= EAGER_ATTENTION_TOKENS else "sdpa"
            )

    def _refuse_unknown(self, ids: Tensor) -> None:
        rows = len(self.network.get_input_embeddings().weight)
        if ids.numel() and (largest := int(ids.max())) >= rows:
            raise InputError(
                f"The token {self.encoder.tokenizer.decode([largest])!r} has the id {largest}, "
                f"but the model has only {rows:,} embeddings. Save it with those of its added tokens."
            )
