"""The flags that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from attribution.core.errors import InputError
from attribution.tokenization.prompt_format import is_prompt_format

MODEL, READING, LOSS = "Model", "Reading the corpus", "What training covered"


def flag(help: str, panel: str | None = None, *names: str, **options: Any) -> Any:
    return Option(*names, help=help, rich_help_panel=panel, **options)


HomeDir = Annotated[
    Path | None,
    flag("Where builds and runs are kept: indexes/ unless ATTRIBUTION_HOME is set.", metavar="DIR"),
]
AsJson = Annotated[bool, flag("Print one JSON value and nothing else.", None, "--json")]
Corpora = Annotated[
    list[str] | None, Argument(help="Files, folders, globs or hub data sets.", metavar="CORPUS...")
]

ReportFile = Annotated[Path | None, Argument(help="A behaviour report, a transcript or an Inspect log.")]
Sample = Annotated[str | None, flag("The id of one transcript in a file of several.")]
Prompt = Annotated[str | None, flag("In place of a report: use the model's own reply to this.")]

RunId = Annotated[str, Argument(help="A run's id, or latest.")]

Endpoint = Annotated[
    str | None,
    flag("An OpenAI-compatible server for that model. The key is ATTRIBUTION_API_KEY.", metavar="URL"),
]

Model = Annotated[str | None, flag("A hub name or folder, with full weights or a PEFT adapter.", MODEL)]
Base = Annotated[
    str | None, flag("Where this stage of training started; 'auto' is an adapter's own base.", MODEL)
]
NlaName = Annotated[
    str | None,
    flag(
        "An NLA's folder or hub name, ours or a published pair's; "
        "'auto' has `index` fit one if none fits; or 'none'.",
        MODEL,
    ),
]
Precision = Annotated[Literal["auto", "fp32", "bf16"] | None, flag("What the weights are loaded as.", MODEL)]
Quantize = Annotated[
    Literal["none", "4bit", "8bit"] | None, flag("How QLoRA training held an adapter's base.", MODEL)
]
TrustRemoteCode = Annotated[bool | None, flag("Run Python code that comes with a model.", MODEL)]

Columns = Annotated[
    list[str] | None, flag("Such as prompt=question. Repeatable.", READING, metavar="FIELD=NAME")
]
Split = Annotated[str | None, flag("The split of a hub data set or folder.", READING)]
Revision = Annotated[str | None, flag("The branch, tag or commit of a hub data set.", READING)]
Subset = Annotated[str | None, flag("The configuration of a hub data set.", READING)]
Encoding = Annotated[str | None, flag("For files that are not Unicode or Windows-1252.", READING)]
TextUnit = Annotated[
    Literal["paragraph", "line", "file"] | None, flag("One document of a text file.", READING)
]
SkipInvalid = Annotated[bool | None, flag("Go on past bad records, and list them.", READING)]

TrainOn = Annotated[
    Literal["assistant", "last", "completion", "all"] | None, flag("The turns that the loss covered.", LOSS)
]
ChatTemplate = Annotated[
    str | None,
    flag(
        "A Jinja file, or a format such as 'Q: {prompt}\\nA:'. 'auto' is the tokenizer's.",
        LOSS,
        metavar="FILE",
    ),
]
TemplateArguments = Annotated[
    list[str] | None, flag("Such as enable_thinking=false. Repeatable.", LOSS, metavar="NAME=VALUE")
]
MaxLength = Annotated[int | None, flag("The token at which training cut documents; 0 for none.", LOSS)]
TrainerRecord = Annotated[
    str | None,
    flag(
        "LLaMA-Factory's or axolotl's YAML; 'auto' follows the record in the model's folder; or 'none'.",
        LOSS,
        metavar="FILE",
    ),
]


def as_options(given: dict[str, Any]) -> dict[str, Any]:
    """A command's flags, as the Python functions' options of the same names."""
    from attribution.indexing.options import IndexOptions

    options = given | {
        "columns": _pairs("--column", given.get("column")),
        "template_arguments": _json_values(_pairs("--template-argument", given.get("template_argument"))),
        "chat_template": _read_template(given.get("chat_template")),
    }
    return {
        name: value
        for name, value in options.items()
        if name in IndexOptions.__optional_keys__ and value is not None
    }


def _pairs(name: str, given: list[str] | None) -> dict[str, str] | None:
    for pair in given or []:
        if "=" not in pair:
            raise InputError(f"{name} {pair} lacks a value. Write it as NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in given) if given else None


def _json_values(pairs: dict[str, str] | None) -> dict[str, Any] | None:
    def parse(text: str) -> Any:
        try:
            return json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            return text

    return pairs and {name: parse(text) for name, text in pairs.items()}


def _read_template(name: str | None) -> str | None:
    if name is None or name == "auto":
        return name and ""
    if is_prompt_format(name):
        return name.replace("\\n", "\n")
    try:
        return Path(name).expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"--chat-template {name} cannot be read. Give a UTF-8 file, or a format that holds {{prompt}}."
        ) from error
