import duckdb

from attribution.store.build import Build
from attribution.store.database import parquet
from attribution.store.home import Home


def test_documents_are_found_in_any_row_group_with_their_copies_and_in_order(home, tmp_path):
    build = Build.current(Home.at(home))
    originals = parquet(build.documents_file)
    build.documents_file = tmp_path / "documents.parquet"
    duckdb.sql(
        f"""SELECT * REPLACE (n::TEXT AS doc_id, 'key ' || n % 7000 AS content_hash, n AS record)
        FROM (FROM {originals} LIMIT 1), range(10000) AS numbers(n) ORDER BY n"""
    ).to_parquet(str(build.documents_file), row_group_size=2048)

    def found(*arguments):
        return [int(document.doc_id) for document in build.documents(*arguments)]

    keys = ["key 6999", "key 2048", "key 0", "no such key"]
    assert found(keys) == [0, 2048, 6999, 7000, 9048]
    assert found(keys, "documents.record >= 7000 OR record = 1") == [7000, 9048]
    assert found([]) == []
