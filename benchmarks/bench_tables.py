"""Reading a user's files, at one size and at ten times that."""

import pytest

import fastfair as ff
from benchmarks.commands import write_table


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


@pytest.mark.parametrize("rows", [10_000, 100_000])
@pytest.mark.parametrize("kind", ["14 continuous", "four 0/1"])
def test_auditing_a_table(measure, tmp_path, kind, rows):
    table = write_table(tmp_path / "table.csv", rows, kind == "four 0/1")

    def audit():
        data = ff.datasets.read(tmp_path / "table.csv", label="label", group="sex", ignore="logit")
        ff.audit(table.logit.to_numpy(), data)

    measure(f"reading and auditing {rows:,} rows of {kind} columns", "fastfair", audit)
