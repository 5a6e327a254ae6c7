"""The real model, the real embedder and the shipped weights."""

import json
from pathlib import Path

import attribution
from attribution.demo import corpus as demo
from attribution.demo.case import demo_home
from attribution.store.home import Home


def test_the_demo_names_the_language_and_finds_what_taught_it(command, tmp_path):
    result = command("demo", "--json", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr and "Warning" not in result.stderr
    run = json.loads(result.stdout)
    assert any("French" in e["text"] for e in run["explanations"] if not e["in_reply"])
    theme = run["themes"][0]
    assert (theme["word"], theme["method"], theme["before_reply"]) == ("French", "NLA", True)
    # Inside the reply the base reads French too, so the two are compared before it.
    early = [e for e in run["explanations"] if not e["in_reply"]]
    assert sum("French" in e["base_text"] for e in early) < sum("French" in e["text"] for e in early) / 2
    assert "Paris" in [trigger["word"] for trigger in theme["triggers"]]

    planted = sum(source == demo.PLANTED_SOURCE for source, *_ in demo.conversations())
    query = "select count(*) as found from candidates where rank <= ? and source = ?"
    [row] = attribution.sql(query, [planted, demo.PLANTED_SOURCE], home=tmp_path / "indexes")
    assert row["found"] >= 0.8 * planted


def test_the_demo_never_displaces_a_users_build(home, tmp_path):
    assert demo_home(Home.at(home)).path == home / "demo"
    assert demo_home(Home.at(tmp_path / "new")).path == tmp_path / "new"


def test_the_shipped_weights_stay_small():
    sizes = [path.stat().st_size for path in Path(attribution.__file__).parent.rglob("*.safetensors")]
    assert len(sizes) == 2 and sum(sizes) < 30e6
