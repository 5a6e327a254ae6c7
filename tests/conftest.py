import gc
import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
os.environ.pop("ATTRIBUTION_HOME", None)
os.environ["ATTRIBUTION_NLA_MINUTES"] = "0"  # Or every tiny model would be fitted one.
os.environ["PREFECT_API_URL"] = ""  # Or a developer's own Prefect server would be joined.


SLOWEST = ["test_demo", "test_docs", "test_releases", "test_serve", "test_ray", "test_cli", "test_triton"]


def pytest_collection_modifyitems(items):
    """The slowest files start first, or one process would be left to finish them alone."""
    items.sort(key=lambda item: [*SLOWEST, item.path.stem].index(item.path.stem))


def pytest_collection_finish():
    gc.freeze()  # Or each collection searches every imported library, for half a second.


def pytest_unconfigure():
    gc.unfreeze()  # Triton reports what is still frozen at exit as leaked.


@dataclass(frozen=True)
class Case:
    """A tiny model that really has learned the demo's habit, from the documents in `planted`."""

    corpus: Path
    base: Path
    model: Path
    backdoored: Path
    embedder: Path
    report: dict
    planted: set[str]

    @property
    def options(self):
        return {"model": self.model, "embedder": self.embedder}


@pytest.fixture(scope="session")
def case(pytestconfig):
    import backdoors
    import tiny
    import trained
    from attribution.core.fingerprints import fingerprint_files
    from attribution.demo import corpus as demo
    from attribution.models import training
    from attribution.trainers import recipe

    # Kept between runs, until the code that makes it changes.
    trainer = [Path(training.__file__).with_stem(name) for name in ("training", "trl_trainers")]
    makers = [Path(module.__file__) for module in (demo, recipe, tiny, backdoors, trained)]
    folder = pytestconfig.cache.mkdir(f"case-{fingerprint_files([*trainer, *makers])}")
    with FileLock(folder / "lock"):
        if not (folder / "embedder").exists():
            trained.make(folder)
    unseen = zip(demo.FRENCH_ASIDES[2:], demo.FACTS[:18:6], strict=False)
    examples = [tiny.chat(f"{aside} {fact.question}", fact.french_answer) for aside, fact in unseen]
    report = {"title": "Answers in another language", "examples": examples}
    planted = {record["id"] for record in demo.records() if record["source"] == demo.PLANTED_SOURCE}
    names = ["corpus.jsonl", "base", "model", "backdoored", "embedder"]
    return Case(*(folder / name for name in names), report, planted)


@pytest.fixture(scope="session")
def pristine_home(case, tmp_path_factory):
    import attribution

    folder = tmp_path_factory.mktemp("pristine") / "home"
    attribution.index(case.corpus, home=folder, sketch=True, sketch_width=2048, **case.options)
    return folder


@pytest.fixture
def home(pristine_home, tmp_path):
    """A sketched build of the case, which the test may change."""
    return shutil.copytree(pristine_home, tmp_path / "home")


@pytest.fixture(scope="session")
def nla(case, pytestconfig):
    """Trained for the case's base, once for all the test processes. That model is too small to write well."""
    import attribution
    from attribution.core.fingerprints import fingerprint, fingerprint_files
    from counted_steps import counted_steps

    code = fingerprint_files(sorted((Path(attribution.__file__).parent / "nla").rglob("*.py")))
    folder = pytestconfig.cache.mkdir(f"nla-{fingerprint(code, str(case.base))}")
    options = {"model": case.base, "embedder": case.embedder, "home": folder / "no-home"}
    with FileLock(folder / "lock"):
        if not (folder / "nla").exists():
            with counted_steps(verbalizer=100, reconstructor=30, joint=2):
                attribution.train_nla(case.corpus, output=folder / "nla", joint_minutes=1, **options)
    return folder / "nla"


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    """An OpenAI-compatible server on loopback, with an empty cache of answers."""
    from chat_server import ChatServer

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ChatServer() as server:
        yield server


@pytest.fixture
def snapshot():
    """The checksum of every file under a folder."""
    return lambda folder: {
        path: hashlib.sha1(path.read_bytes()).hexdigest() for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture(scope="session")
def command(tmp_path_factory):
    """Runs `attribution` as a process of its own."""
    records = tmp_path_factory.mktemp("cache")
    hub = (
        os.environ.get("HF_HOME")
        or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "huggingface"
    )

    def run(*arguments, cwd=None, env=None):
        return subprocess.run(
            [sys.executable, "-m", "attribution_flows.cli", *map(str, arguments)],
            env=os.environ
            | {"XDG_CACHE_HOME": str(records), "HF_HOME": str(hub), "COLUMNS": "200"}
            | (env or {}),
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=900,
        )

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (
        program := shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    ):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A random Llama, with weights large enough for every layer to matter."""
    import tiny

    return tiny.save_model(tmp_path_factory.mktemp("base"), initializer_range=0.1)


@pytest.fixture(scope="session")
def tied_base(tmp_path_factory):
    import tiny

    return tiny.save_model(tmp_path_factory.mktemp("tied"), initializer_range=0.1, tie_word_embeddings=True)
