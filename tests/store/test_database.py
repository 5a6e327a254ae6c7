import json

import duckdb
import pytest

import attribution
from attribution import InputError
from attribution.store.tables import TABLES


@pytest.mark.parametrize("name", ["moved", "it's [a] *home*", "build_id=1", "дом"])
def test_a_moved_home_opens_in_any_client_from_anywhere(case, home, tmp_path, monkeypatch, name):
    moved = home.rename(tmp_path / name)
    run = attribution.trace(case.report, home=moved)
    monkeypatch.chdir("/")
    with duckdb.connect(moved / "attribution.duckdb") as shell:
        best = shell.sql(
            "select doc_id from candidates join documents using (doc_id) where rank = 1"
        ).fetchall()
    assert best == [(run.candidates[0].doc_id,)]


def test_an_open_shell_blocks_nothing_and_sees_the_next_build(home):
    attribution.sql("select 1", home=home)
    with duckdb.connect(home / "attribution.duckdb") as shell:
        build = attribution.index(home=home)
        assert shell.sql("select distinct build_id from documents").fetchall() == [(build.build_id,)]


def test_every_table_has_its_stated_columns_and_a_working_example(case, home):
    attribution.trace(case.report, home=home)
    for table in TABLES:
        described = attribution.sql(f"describe {table.name}", home=home)
        assert [row["column_name"] for row in described] == table.column_names
        attribution.sql(table.example, home=home)


def test_a_join_keeps_both_columns_of_one_name(home):
    [row] = attribution.sql("select 1 as a, 2 as a", home=home)
    assert list(row.values()) == [1, 2]


def test_a_newer_home_and_a_missing_one_are_refused(home, tmp_path):
    (home / "home.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        attribution.sql("select 1", home=home)
    with pytest.raises(InputError, match="holds no build"):
        attribution.sql("select 1", home=tmp_path / "nowhere")
    assert not (tmp_path / "nowhere").exists()
