import json
import shutil

import duckdb
import pytest

import attribution
from attribution import InputError
from attribution.store import database
from attribution.store.home import Home
from attribution.store.tables import TABLES


@pytest.mark.parametrize("name", ["moved", "it's [a] *home*", "build_id=1", "дом"])
def test_a_moved_home_opens_in_any_client_from_anywhere(case, home, tmp_path, monkeypatch, name):
    moved = home.rename(tmp_path / name)
    run = attribution.trace(case.report, home=moved, replay_tokens=0)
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
    attribution.trace(case.report, home=home, replay_tokens=0)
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


@pytest.mark.parametrize("builds", [["next"], ["first", "second", "next"]])
def test_a_query_planned_before_a_build_is_published_reads_the_one_before(home, builds):
    place = Home.at(home)
    before, count = place.current_build_id(), len(attribution.sql("from documents", home=home))

    def publish(zero):
        for name in builds if place.current_build_id() == before else []:
            shutil.copytree(place.builds / before, place.builds / name)
            place.switch_to(name)
        return zero

    with duckdb.connect(home / "attribution.duckdb") as shell:
        shell.create_function("publish", publish, ["BIGINT"], "BIGINT")
        # A table function's arguments are worked out while the query is planned.
        found = shell.execute("select (select count(*) from documents), (from range(publish(0)))").fetchall()
    assert place.current_build_id() == "next" and found == [(count, None)]


def test_no_other_builds_documents_are_opened(home):
    count = len(attribution.sql("from documents", home=home))
    (other := Home.at(home).builds / "0-pruned").mkdir()
    (other / "documents.parquet").write_bytes(b"going")
    assert len(attribution.sql("from documents", home=home)) == count


def test_a_build_that_has_lost_its_documents_does_not_show_those_of_the_one_before(home):
    build = attribution.index(home=home).build_id
    (Home.at(home).builds / build / "documents.parquet").unlink()
    assert attribution.sql("from documents", home=home) == []


def test_sql_keeps_its_build_through_rebuilds_that_would_prune_it(home, monkeypatch):
    before, run = attribution.sql("from documents", home=home), database.names_and_rows

    def after_two_rebuilds(*arguments):
        monkeypatch.undo()
        for tokens in (7, 8):
            attribution.index(home=home, keep_builds=2, shard_tokens=tokens)
        return run(*arguments)

    monkeypatch.setattr(database, "names_and_rows", after_two_rebuilds)
    assert attribution.sql("from documents", home=home) == before
