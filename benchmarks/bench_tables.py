"""Reading a user's files, at one size and at ten times that."""

import pytest

import fastfair as ff


@pytest.mark.parametrize("nodes", [100_000, 1_000_000])
def test_reading_tables(measure, tmp_path, nodes):
    duckdb = pytest.importorskip("duckdb")
    numbers = ", ".join(f"hash(range, {column}) % 10000 / 100 AS x{column}" for column in range(8))
    text = "'town ' || hash(range) % 20 AS town, ['F', 'M'][1 + range % 2] AS sex, range % 3 = 0 AS label"
    ends = f"'n' || hash(range) % {nodes} AS source, 'n' || hash(range, 1) % {nodes} AS target"
    duckdb.sql(f"SELECT 'n' || range AS name, {numbers}, {text} FROM range({nodes})").write_csv(
        str(tmp_path / "nodes.csv")
    )
    duckdb.sql(f"SELECT {ends} FROM range({10 * nodes})").write_csv(str(tmp_path / "edges.csv"))
    read, files = ff.datasets.read, (tmp_path / "nodes.csv", tmp_path / "edges.csv")
    job = f"reading {nodes:,} nodes and {10 * nodes:,} edges"
    measure(job, "fastfair", lambda: read(*files, id="name", label="label", group="sex"), once=True)
