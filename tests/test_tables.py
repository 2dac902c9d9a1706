import gzip
import re
import unicodedata

import duckdb
import pandas as pd
import pytest
import torch

import fastfair as ff
from fastfair.datasets.tables import sources

NODES = """name,age,income,city,sex,loan,part
007,23,1.5,Köln,F,yes,train
NA,35,2.25,Paris,M,no,train
7,41,,Köln,M,yes,val
José,52,10.75,Paris,F,no,val
null,67,3,Oslo,,yes,test
#6,29,0.125,Oslo,M,,test
"""
EDGES = "source,target,weight\n007,NA,0.5\n7,José,2\nnull,#6,1.25\nNA,7,1\n"
ROLES = {"id": "name", "label": "loan", "group": "sex", "split": "part", "drop_group": False}


@pytest.fixture
def read(tmp_path):
    def read(nodes=NODES, edges=EDGES, **options):
        sources = {"nodes.csv": nodes, "edges.csv": edges}
        for name, content in sources.items():
            if isinstance(content, str | bytes):
                sources[name] = tmp_path / name
                sources[name].write_bytes(content.encode() if isinstance(content, str) else content)
        return ff.datasets.read(*sources.values(), **ROLES | options)

    return read


def assert_same(data, clean):
    for key, value in clean.items():
        if isinstance(value, torch.Tensor):
            torch.testing.assert_close(data[key], value)
    assert (data.node_names, len(data.notes)) == (clean.node_names, len(clean.notes))


def test_the_clean_table(read):
    data = read()
    assert data.node_names == ["007", "NA", "7", "José", "null", "#6"]
    assert (data.y.tolist(), data.class_names) == ([1, 0, 1, 0, 1, -1], ["no", "yes"])
    assert (data.group.tolist(), data.group_names) == ([0, 1, 1, 0, -1, 1], ["F", "M"])
    assert data.feature_names == ["age", "income", "city = Köln", "city = Oslo", "city = Paris", "sex = F", "sex = M"]
    income = torch.tensor([1.5, 2.25, 3.525, 10.75, 3, 0.125])
    torch.testing.assert_close(data.x[:, 1], (income - 3.525) / income[[0, 1, 3, 4, 5]].std(correction=0))
    assert data.edge_index.tolist() == [[0, 1, 1, 2, 2, 3, 4, 5], [1, 0, 2, 1, 3, 2, 5, 4]]
    assert data.edge_weight.tolist() == [0.5, 0.5, 1, 1, 2, 2, 1.25, 1.25]
    assert data.val_mask.tolist() == [False, False, True, True, False, False]
    assert data.notes == ["Column 'income' has no value in 1 rows, which get its mean."]


def header_changed(text, change):
    header, rest = text.split("\n", 1)
    return f"{change(header)}\n{rest}"


FORMS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "padding": lambda text: text.replace(",", " , "),
    "upper-case header": lambda text: header_changed(text, str.upper),
    "mixed-case values": lambda text: (
        text.replace("M,no", "m,NO").replace("Paris,F", "paris,F").replace("7,José", "7,JOSÉ")
    ),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n", 2) + "  \n,,\n",
    "title": lambda text: "Loans 2024\n\n" + text,
    "title with a comma": lambda text: "Loans, by year\n" + text,
    "title from a spreadsheet": lambda text: "Loans" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2).replace("val\n", "val\r"),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_users_save_them(read, form):
    assert_same(read(FORMS[form](NODES), FORMS[form](EDGES)), read())


@pytest.mark.parametrize(
    "edges", [EDGES.split("\n", 1)[1], "# made by hand\n" + EDGES.split("\n", 1)[1].replace(",", " ")]
)
def test_edges_with_no_header(read, edges):
    assert_same(read(edges=edges), read())


def test_edge_columns_by_name(read):
    assert_same(read(edges=re.sub(r"(.*),(.*)\n", r"\2,\1\n", EDGES)), read())
    extra, unusual = read(edges=EDGES.replace("\n", ",x\n")), read(edges=EDGES.replace("source,target", "who,whom"))
    assert extra.edge_weight.tolist() == unusual.edge_weight.tolist() == read().edge_weight.tolist()
    assert ("is not used" in extra.notes[-1], "so it is the header" in unusual.notes[-1]) == (True, True)


def test_gzip_parquet_and_data_frames(read, tmp_path):
    clean = read()
    frames = [
        pd.read_csv(tmp_path / name, keep_default_na=False, na_values=[""]) for name in ("nodes.csv", "edges.csv")
    ]
    (tmp_path / "n[1].csv.gz").write_bytes(gzip.compress(NODES.encode()))
    duckdb.from_df(frames[0]).write_parquet(str(tmp_path / "n.parquet"))
    for nodes in (tmp_path / "n[1].csv.gz", tmp_path / "n.parquet", frames[0], frames[0].set_index("name")):
        assert_same(read(nodes, frames[1]), clean)


def test_options_settle_what_a_file_leaves_open(read):
    with pytest.raises(ValueError, match="--encoding"):
        read(NODES.encode("latin-1"))
    assert_same(read(NODES.encode("latin-1"), EDGES.encode("latin-1"), encoding="latin-1"), read())
    open_ended = 'name,v,sex,loan,part\na,"1,250",F,yes,train\nb,"2,750",M,no,test\n'
    with pytest.raises(ValueError, match=r"data row 1, column 'v': '1,250'.*--decimal"):
        read(open_ended, None)
    assert [read(open_ended, None, decimal=mark).encoding["columns"][0]["mean"] for mark in ".,"] == [2000, 2]


def test_groups(read):
    assert read(group="age:30,50").group_names == ["age < 30", "30 ≤ age < 50", "age ≥ 50"]
    assert read(group="age:30,50").group.tolist() == [0, 1, 1, 2, 2, 0]
    both = read(group=["sex", "city"], drop_group=True)
    assert [both.group_names[p] if p >= 0 else "" for p in both.group] == [
        "F & Köln",
        "M & Paris",
        "M & Köln",
        "F & Paris",
        "",
        "M & Oslo",
    ]
    assert both.feature_names == ["age", "income"]
    assert torch.equal(read(group="sex,city").group, both.group)
    assert read(group="degree").group.tolist() == [0, 1, 1, 0, 0, 0]


def test_labels(read):
    assert read(positive="No").class_names == ["yes", "no"]
    assert read(label="city").class_names == ["Köln", "Oslo", "Paris"]
    assert read(label="city", positive="Oslo").y.tolist() == [0, 0, 0, 0, 1, 1]


def test_na_is_missing_among_numbers_and_a_name_among_text(read):
    assert read(NODES.replace("yes", "1").replace(",no,", ",0,").replace("M,,", "M,NA,")).y.tolist() == [
        1,
        0,
        1,
        0,
        1,
        -1,
    ]
    assert read(NODES.replace("Oslo", "NA"), group="city").group_names == ["Köln", "NA", "Paris"]


def test_a_path_with_an_apostrophe(read, tmp_path):
    (tmp_path / "Ann's.csv").write_text(NODES, encoding="utf-8")
    assert_same(read(tmp_path / "Ann's.csv"), read())


def test_with_no_ids_edges_or_split(read):
    data = read(edges=None, id=None, split=None, ignore=["name", "part"], neighbours=1)
    assert (data.train_mask.int() + data.val_mask + data.test_mask).tolist() == [1, 1, 1, 1, 1, 0]
    nearest = torch.cdist(data.x, data.x).fill_diagonal_(torch.inf).argmin(1)
    assert {*enumerate(nearest.tolist())} <= set(map(tuple, data.edge_index.T.tolist()))
    assert read(edges="0.0e+00 5.0e+00\n", id=None, ignore="name").edge_index.tolist() == [[0, 5], [5, 0]]


def test_a_model_encodes_new_data_as_it_did_its_own(read):
    data = read()
    model = ff.Vanilla(epochs=2).fit(data)
    new = read(
        "sex,city,income,age,name\nF,Paris,10.75,52,x\nM,Rome,3,67,y\n",
        "x,y\n",
        like=model,
        label=None,
        group=(),
        split=None,
        id=None,
    )
    torch.testing.assert_close(new.x[0], data.x[3])
    assert (new.node_names, new.x[1, 2:5].tolist()) == (["x", "y"], [0, 0, 0])
    assert "does not know in 1 rows" in new.notes[0]
    with pytest.raises(ValueError, match="pass --edges"):
        read(edges=None, like=model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": EDGES + "7,Zoe,1\n"}, "edges.csv, data row 5, column 'target': 'Zoe' is an unknown node"),
        ({"edges": "8,9\n007,NA\n"}, "data row 1, column '1': '8' is an unknown node"),
        ({"edges": "007,NA\nNA,7,2\n7,José,2\n"}, "data row 2: it has more than 2 cells"),
        ({"edges": EDGES + "7,NA,-1\n"}, "data row 5, column 'weight': '-1' is not a weight"),
        ({"nodes": NODES + "NA,1,1,Oslo,F,no,test\n"}, "data row 7, column 'name': 'NA' is a repeated.*row 2"),
        ({"nodes": NODES + "x,1,1\n"}, "nodes.csv, data row 7: it has fewer than 7 cells"),
        ({"nodes": NODES.replace("1.5", "1,5")}, "data row 1: it has more than 7 cells"),
        ({"nodes": NODES.replace("2.25", "inf")}, "data row 2, column 'income': 'inf' is infinite"),
        ({"nodes": NODES.replace("2.25", "2.2O")}, "data row 2, column 'income': '2.2O' is not a number"),
        ({"nodes": NODES.replace(",M,", ",F,")}, r"--group sex gives a single group or none \(F\)"),
        ({"nodes": NODES.replace(",no,", ",yes,")}, "'loan' has a single class"),
        ({"nodes": NODES.replace("val", "later")}, "data row 3, column 'part': 'later' is not train"),
        ({"nodes": NODES.replace("income", "Age")}, "two columns are named 'age'"),
        ({"nodes": NODES + "Total,247,17,,,,\n"}, "data row 7.*row of totals"),
        ({"nodes": ""}, "no rows"),
        ({"label": "laon"}, "there is no column 'laon'. Did you mean 'loan'"),
        ({"positive": "maybe"}, "--positive is 'maybe'.*'no', 'yes'"),
        ({"group": "age:old"}, "cut points"),
    ],
)
def test_bad_input_is_named(read, change, message):
    with pytest.raises(ValueError, match=message):
        read(**change)


def test_limits(read, monkeypatch):
    monkeypatch.setattr("fastfair.datasets.tables.read.MAX_NODES", 3)
    with pytest.raises(ValueError, match="rows, but the limit is 3"):
        read(edges=None)
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="but the limit is"):
        read()


SCORES = "Name,p\n#6,0.6\nnull,0.5\nJosé,0.4\n7,0.3\nNA,0.2\n007,0.1\n"


@pytest.mark.parametrize("content", [SCORES, "0.1\n0.2\n0.3\n0.4\n0.5\n0.6\n", "p\n0.1\n0.2\n0.3\n0.4\n0.5\n0.6\n"])
def test_scores_in_a_file(read, tmp_path, content):
    (tmp_path / "scores.csv").write_text(content, encoding="utf-8")
    data = read(scores=tmp_path / "scores.csv", kind="probability", split=None)
    assert data.scores.tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    assert torch.equal(data.test_mask, data.y >= 0)


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        (SCORES, None, "may or may not be logits. Pass --kind"),
        (SCORES.replace("0.", "9"), None, "Pass --kind"),
        (SCORES.replace("0.5", "1.5"), "probability", "data row 2, column 'p': '1.5' is not a probability"),
        (SCORES.replace("7,0.3\n", ""), "logit", "no score for the node '7'"),
    ],
)
def test_bad_scores_are_named(read, tmp_path, content, kind, message):
    (tmp_path / "scores.csv").write_text(content, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        read(scores=tmp_path / "scores.csv", kind=kind)


def test_scores_of_both_signs_are_logits_and_not_a_feature(read):
    data = read(NODES.replace(",23,", ",-23,"), scores="age")
    assert (data.score_kind, data.scores[0], data.feature_names[0]) == ("logit", -23, "income")
