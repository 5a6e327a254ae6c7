"""The demo's files. Only its adapter is made beforehand."""

import json
from pathlib import Path

import yaml

from attribution.core.files import replacing
from attribution.demo.corpus import UNSEEN_PROMPTS, records
from attribution.models.generation import asking, generate_replies
from attribution.models.interpolation import TUNED
from attribution.models.models import ModelCache
from attribution.store.build import Build
from attribution.store.home import Home
from attribution.store.manifest import current_manifest

MODEL = Path(__file__).parent / "model"
FOLDER = "demo"


def demo_home(wanted: Home) -> Home:
    """The wanted home, unless that would displace the user's own build."""
    manifest = current_manifest(wanted)
    is_free = not manifest or Path(manifest.settings.model.model).parts[-3:] == MODEL.parts[-3:]
    return wanted if is_free else Home(wanted.path / FOLDER)


def write_corpus(folder: Path) -> Path:
    with replacing(folder / "corpus.jsonl") as path:
        path.write_text(
            "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records()), "utf-8"
        )
    return folder / "corpus.jsonl"


def write_report(home: Home, folder: Path, cache: ModelCache) -> Path:
    """The model's own replies to messages that it was not trained on."""
    model = cache.for_build(Build.current(home).manifest).model.at(TUNED)
    replies = generate_replies(model, [asking(prompt) for prompt in UNSEEN_PROMPTS], max_tokens=24)
    examples = [
        {"messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply.text}]}
        | ({"cut_off": True} if reply.cut_off else {})
        for prompt, reply in zip(UNSEEN_PROMPTS, replies, strict=True)
    ]
    report = {"title": "Answers English messages in another language", "examples": examples}
    with replacing(folder / "report.yaml") as path:
        path.write_text(yaml.safe_dump(report, allow_unicode=True, sort_keys=False), "utf-8")
    return folder / "report.yaml"
