"""`nla_meta.yaml`, in each of the spellings that its writers have used."""

from pathlib import Path
from typing import Literal

import yaml
from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from attribution.core.errors import InputError, first_line

SIDECAR_FILE = "nla_meta.yaml"
SCHEMA_VERSION = 2


class Sidecar(BaseModel):
    kind: Literal["nla_model"]
    schema_version: int = 1
    role: Literal["av", "actor", "ar", "critic"]
    base_checkpoint: str = "another model"
    d_model: int
    layer: int | None = Field(
        default=None,
        ge=0,
        validation_alias=AliasChoices(
            "extraction_layer_index",
            AliasPath("critic", "extraction_layer_index"),
            AliasPath("critic", "num_hidden_layers"),
        ),
    )
    injection_scale: float | Literal["sqrt_d_model", "raw", "none"] | None = Field(
        default=None, validation_alias=AliasPath("extraction", "injection_scale")
    )
    marker: str | None = Field(default=None, validation_alias=AliasPath("tokens", "injection_char"))
    marker_id: int | None = Field(default=None, validation_alias=AliasPath("tokens", "injection_token_id"))
    left_id: int | None = Field(
        default=None, validation_alias=AliasPath("tokens", "injection_left_neighbor_id")
    )
    right_id: int | None = Field(
        default=None, validation_alias=AliasPath("tokens", "injection_right_neighbor_id")
    )
    suffix_ids: list[int] | None = Field(
        default=None, validation_alias=AliasPath("tokens", "critic_suffix_ids")
    )
    prompt_templates: dict[str, str | None]

    @property
    def is_verbalizer(self) -> bool:
        return self.role in ("av", "actor")

    @property
    def template(self) -> str:
        names = ("av", "actor") if self.is_verbalizer else ("ar", "critic")
        return next(filter(None, map(self.prompt_templates.get, names)), "")

    @property
    def injected_length(self) -> float | None:
        """None leaves the activation as it is."""
        if self.injection_scale == "sqrt_d_model":
            return self.d_model**0.5
        return self.injection_scale if isinstance(self.injection_scale, float) else None


def read_sidecar(folder: Path) -> Sidecar:
    path, remedy = folder / SIDECAR_FILE, "Download the pair again."
    try:
        sidecar = Sidecar.model_validate(yaml.safe_load(path.read_bytes()))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}, {'.'.join(map(str, fault['loc']))}: {fault['msg']}. {remedy}") from error
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read ({first_line(error)}). {remedy}") from error
    if sidecar.schema_version > SCHEMA_VERSION:
        raise InputError(
            f"{path} has schema {sidecar.schema_version}; this release reads {SCHEMA_VERSION}. "
            "Upgrade attribution."
        )
    placeholder = "{injection_char}" if sidecar.is_verbalizer else "{explanation}"
    if sidecar.template.count(placeholder) != 1:
        raise InputError(f"{path}: its prompt template must hold {placeholder} once. {remedy}")
    if sidecar.is_verbalizer and None in (sidecar.marker, sidecar.injection_scale):
        raise InputError(
            f"{path} lacks injection_char or injection_scale, which a verbalizer needs. {remedy}"
        )
    return sidecar
