"""Finding both halves of a published pair, and checking that they fit each other and the model."""

import re
from dataclasses import dataclass
from pathlib import Path

from attribution.checkpoints.checkpoint import Checkpoint, find_checkpoint, find_folder
from attribution.checkpoints.weights import open_weights, shapes
from attribution.core.errors import InputError
from attribution.core.fingerprints import fingerprint
from attribution.models.language_model import LanguageModel
from attribution.models.models import Models
from attribution.nla.embedding_similarity import SIGNATURE_VALUES, has_similar_embeddings, signature
from attribution.nla.interface import make_room
from attribution.nla.published.halves import Half, PublishedNla, marked_prompt, read_value_head
from attribution.nla.published.sidecar import SIDECAR_FILE, read_sidecar
from attribution.tokenization.encoding import load_tokenizer

RELEASED = {
    ("qwen2", 3584, 28): ("kitft/nla-qwen2.5-7b-L20", "Qwen2.5-7B-Instruct"),
    ("gemma3_text", 3840, 48): ("kitft/nla-gemma3-12b-L32", "gemma-3-12b-it"),
    ("gemma3_text", 5376, 62): ("kitft/nla-gemma3-27b-L41", "gemma-3-27b-it"),
    ("llama", 8192, 80): ("kitft/Llama-3.3-70B-NLA-L53", "Llama-3.3-70B-Instruct"),
}
"""By the target's family, width and blocks."""
ROLE = re.compile(r"(?:(?<=[-_/])|^)(av|ar|actor|critic)/?$")
ROLES = [("av", "ar"), ("actor", "critic")]


@dataclass(frozen=True)
class PublishedPair:
    name: str
    layer: int
    verbalizer: Half
    reconstructor: Half
    first_position: int = 50

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.verbalizer.checkpoint.fingerprint, repr(self.verbalizer.sidecar))

    def seen(self) -> list[int]:
        return []

    def load(self, models: Models) -> PublishedNla:
        make_room(models)
        return PublishedNla(self.verbalizer, self.reconstructor, models.model_settings)


def released_pair(model: LanguageModel) -> tuple[str, str] | None:
    """The name of the pair for models of this shape, and the model that it was made for."""
    return RELEASED.get((model.config.model_type, model.config.hidden_size, len(model.blocks)))


def half_names(name: str) -> tuple[str, str]:
    """From either half, from the folder that holds both, or from the stem that both names share."""
    for roles in ROLES:
        if all((Path(name) / role / SIDECAR_FILE).exists() for role in roles):
            return f"{name}/{roles[0]}", f"{name}/{roles[1]}"
    if match := ROLE.search(name):
        verbalizer, reconstructor = next(roles for roles in ROLES if match[1] in roles)
        return name[: match.start()] + verbalizer, name[: match.start()] + reconstructor
    return f"{name}-av", f"{name}-ar"


def find_pair(name: str, model: LanguageModel) -> PublishedPair:
    """What the small files can rule out is refused before any weights are fetched."""
    names = half_names(name)
    folders = [find_folder(half, weights=False) for half in names]
    verbalizer, reconstructor = map(read_sidecar, folders)
    if not verbalizer.is_verbalizer or reconstructor.is_verbalizer:
        raise InputError(
            f"{' and '.join(names)} are not a verbalizer and a reconstructor. Check their roles."
        )
    if not (folders[1] / "config.json").exists():
        raise InputError(f"{folders[1]} has no config.json. Download the pair again.")
    config = Checkpoint(names[1], folders[1]).config
    layer = (config.get("text_config") or config).get("num_hidden_layers", 0) - 1
    if len(layers := {layer, verbalizer.layer, reconstructor.layer} - {None}) > 1:
        raise InputError(
            f"The halves of {name} are for different layers ({', '.join(sorted(map(str, layers)))}). "
            "Give two that were trained together."
        )
    other_model = InputError(
        f"The NLA {name} was trained for {verbalizer.base_checkpoint}, and this model does not descend "
        "from it. Train one for this model with `attribution nla train`."
    )
    if {verbalizer.d_model, reconstructor.d_model} != {model.config.hidden_size} or layer >= len(
        model.blocks
    ):
        raise other_model
    pair = PublishedPair(
        name,
        layer,
        Half(find_checkpoint(names[0]), verbalizer),
        Half(find_checkpoint(names[1]), reconstructor),
    )
    if not all(
        _has_similar_embeddings(model, half.checkpoint) for half in (pair.verbalizer, pair.reconstructor)
    ):
        raise other_model
    marked_prompt(pair.verbalizer, load_tokenizer(names[0], folders[:1], trust_remote_code=False))
    read_value_head(pair.reconstructor)
    return pair


def _has_similar_embeddings(model: LanguageModel, checkpoint: Checkpoint) -> bool:
    table = model.network.get_input_embeddings()
    own = next(name for name, module in model.network.named_modules() if module is table).rpartition(".")[2]
    for path in checkpoint.weight_files:
        for key in (key for key in shapes(path) if key.endswith(f"{own}.weight")):
            with open_weights(path) as saved:
                return has_similar_embeddings(model, signature(saved.get_slice(key)[:SIGNATURE_VALUES]))
    return False
