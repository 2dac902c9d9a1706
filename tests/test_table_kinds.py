"""Reading a table never loses or changes a value without an error, and a model reads new data as it read its own."""

import csv
import io
import lzma

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fastfair as ff


def people(rows=80, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=rows).round(3), "pay": rng.uniform(10, 3e6, rows).round(2)})
    return table.assign(
        town=rng.choice(["Köln", 'a "b", c', "x;y"], rows), g=["F", "M"] * (rows // 2), y=(table.a > 0) * 1
    )


def read(source, edges=None, **options):
    return ff.datasets.read(source, edges, **{"label": "y", "group": "g"} | options)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv", **options):
        text = content if isinstance(content, str) else content.to_csv(index=False, **options)
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return tmp_path / name

    return save


@given(
    seed=st.integers(0, 99),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")]),
    separator=st.sampled_from(",;\t|"),
    ends=st.lists(st.sampled_from(["\n", "\r\n", "\r"]), min_size=1, max_size=3),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    packed=st.booleans(),
)
def test_any_ordinary_form_reads_back_the_same(
    tmp_path_factory, seed, marks, separator, ends, quoting, encoding, packed
):
    table, local = people(seed=seed), str.maketrans(dict(zip(",.", marks, strict=True)))
    written = table.assign(
        a=table.a.map("{:.4f}".format).str.translate(local), pay=table.pay.map("{:,.2f}".format).str.translate(local)
    )
    lines = written.to_csv(index=False, sep=separator, quoting=quoting).splitlines()
    content = "".join(line + ends[row % len(ends)] for row, line in enumerate(lines)).encode(encoding)
    path = tmp_path_factory.mktemp("form") / ("t.csv.xz" if packed else "t.csv")
    path.write_bytes(lzma.compress(content) if packed else content)
    data, clean = read(path, encoding=encoding.removesuffix("-sig")), read(table)
    torch.testing.assert_close((data.x, data.y, data.group), (clean.x, clean.y, clean.group))
    assert data.feature_names == clean.feature_names


@pytest.mark.parametrize("row", [2, 3000, 4999])
@pytest.mark.parametrize("role", ["nodes", "edges", "scores"])
def test_an_unclosed_quote_is_an_error(saved, role, row):
    rows = np.arange(5000)
    tables = {
        "nodes": people(5000).drop(columns="town"),
        "edges": pd.DataFrame({"source": rows, "target": rows[::-1]}),
        "scores": pd.DataFrame({"node": rows, "logit": rows}),
    }
    lines = tables[role].to_csv(index=False).splitlines(True)
    lines[row] = '"' + lines[row]
    paths = {name: saved("".join(lines) if name == role else table, f"{name}.csv") for name, table in tables.items()}
    with pytest.raises(ValueError, match=f"{role}.csv.*quote"):
        read(paths["nodes"], paths["edges"], scores=paths["scores"])


@pytest.mark.parametrize("marker", ["NA", "n/a", "NULL", "?", "nan"])
def test_a_marker_of_no_label_is_no_class(saved, marker):
    table = people().assign(y=["yes", "no", "no", marker] * 20)
    data = read(saved(table))
    assert (data.class_names, data.y[:4].tolist()) == (["no", "yes"], [1, 0, 0, -1])
    assert f"{marker!r} is taken to mean no label in 20 rows." in data.notes
    assert len(read(saved(table), unlabelled="").class_names) == 3


@pytest.mark.parametrize("code", [-1, -999])
def test_a_negative_label_beside_others_needs_a_choice(code):
    table = people().assign(y=[1, 0, 0, code] * 20)
    with pytest.raises(ValueError, match=f"--unlabelled={code}"):
        read(table)
    assert read(table, unlabelled=code).y[:4].tolist() == [1, 0, 0, -1]
    assert read(table.assign(y=[1, code] * 40)).y[:2].tolist() == [1, 0]
    assert read(table.assign(y=[0, 1] * 40, g=table.y)).group[:4].tolist() == [1, 0, 0, -1]


def test_a_repeated_column_counts_once_if_it_is_the_same(saved):
    table = people()
    assert torch.equal(read(saved(pd.concat([table, table[["a", "y"]]], axis=1))).x, read(table).x)


def test_a_missing_header_is_named_and_can_be_given(saved):
    path = saved(people(), header=False)
    with pytest.raises(ValueError, match=r"no header.*--columns"):
        read(path)
    assert torch.equal(read(path, columns="a,pay,town,g,y").x, read(people()).x)


def test_categories_that_differ_stay_apart(saved):
    table = people().assign(code=["1.000", "1", "1.0", "x"] * 20)
    assert len(read(saved(table), text="code").x[:4, -4:].unique(dim=0)) == 4
    assert read(saved(people().assign(g=["1.000", "1", "1.0", "x"] * 20))).group[:4].tolist() == [1, 0, 0, 2]


def test_a_label_with_a_final_dot_shows_both_spellings():
    table = people().assign(y=["<=50K", ">50K"] * 40)
    model, dotted = ff.Vanilla(epochs=1).fit(read(table)), table.assign(y=table.y + ".")
    for source, like in ((dotted, model), (pd.concat([table, dotted]), None)):
        with pytest.raises(ValueError, match=r"(?=.*'<=50K')(?=.*'<=50K\.')"):
            read(source, like=like)


@pytest.mark.parametrize("days", [5, 80])
def test_dotted_dates_are_read_as_iso_dates_are(days):
    dates = pd.Timestamp("2020-01-28") + pd.to_timedelta(np.arange(80) % days, "D")
    assert torch.equal(*(read(people().assign(day=dates.strftime(form))).x for form in ("%d.%m.%Y", "%Y-%m-%d")))


def test_a_workbook_and_standard_input(tmp_path, monkeypatch):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"what": ["notes"]}).to_excel(book, sheet_name="About")
        for name, seed in (("2023", 1), ("2024", 0)):
            people(seed=seed).to_excel(book, sheet_name=name, index=False, startrow=2)
    with pytest.raises(ValueError, match=r"--sheet.*'2023', '2024'"):
        read(tmp_path / "t.xlsx")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(people().to_csv(index=False).encode())))
    for data in (read(tmp_path / "t.xlsx", sheet="2024"), read("-")):
        torch.testing.assert_close(data.x, read(people()).x)


def test_a_saved_model_remembers_how_its_file_was_written(tmp_path):
    table = people().assign(a=["1,5", "2,250"] * 40, kids=["none", "1", "many", "few"] * 20)
    for name, rows in (
        ("all", table),
        ("batch", table[(table.a == "2,250") | (table.index == 0)].assign(a="2,250", y=1)),
    ):
        rows.drop(columns="pay").to_csv(tmp_path / name, sep="~", index=False, encoding="cp1252")
    trained = read(tmp_path / "all", separator="~", encoding="cp1252")
    ff.save(ff.Vanilla(epochs=1).fit(trained), tmp_path / "model")
    batch = read(tmp_path / "batch", like=ff.load(tmp_path / "model"))
    assert torch.equal(batch.x[1:], trained.x[1::2])
    assert torch.equal(batch.x[0, 1:], trained.x[0, 1:])
    assert batch.y.all()


@pytest.mark.parametrize(
    "values", [[0.07], [0.3, 0.1 + 0.2], [0.07, float(np.float32(0.07))], [0, 0.1 + 0.2 - 0.3], [1e9]]
)
def test_a_constant_column_of_a_table_is_harmless(values):
    table = people().assign(rate=values * (80 // len(values)))
    model = ff.Vanilla(epochs=5).fit(data := read(table))
    assert torch.equal(model.predict(read(table.assign(rate=500.0), like=model)), model.predict(data))


@pytest.mark.parametrize("value", [0, 0.07, 1e6])
def test_a_constant_column_of_a_graph_is_harmless(data, value):
    data.x[:, 3] = value
    data.x[::2, 3] = data.x[::2, 3].nextafter(torch.tensor(1e9))
    model, moved = ff.Vanilla(epochs=5).fit(data), data.clone()
    moved.x[:, 3] += 1000 * torch.rand(600)
    assert torch.equal(model.predict(moved), model.predict(data))


@pytest.mark.parametrize("shifted", [lambda x: x.double() + 1.7e9, lambda x: (100 * x).long() + 1_700_000_000_000])
def test_features_are_standardised_before_they_are_rounded(data, shifted):
    data.x = shifted(data.x)
    assert ff.audit(ff.Vanilla(epochs=100).fit(data).predict(data), data).metrics["auc"] > 0.85
    assert ff.evaluate(ff.condense(data, 20, "cgc"), data, seeds=1, steps=50).metrics["auc"] > 0.85


def test_the_group_is_no_part_of_the_features_or_the_distance():
    data = read(people(400))
    assert not any(name.startswith("g") for name in data.feature_names)
    assert 0.4 < torch.ne(*data.group[data.edge_index]).float().mean() < 0.6
