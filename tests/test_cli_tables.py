"""From a user's files to a report, and back through a saved model."""

import io
import json

import pandas as pd
import pytest

import fastfair as ff

QUICK = ["--init-epochs", 20, "--epochs", 20]


@pytest.fixture(params=[2, 3], ids=["two classes", "three classes"])
def files(request, tmp_path):
    data = ff.datasets.synthetic(200, num_features=3, num_classes=request.param)
    names = pd.Series(["=1+1", "007", "NA", "@x\x1b[2J", *(f"n{node}" for node in range(4, 200))])
    nodes = pd.DataFrame(data.x.numpy(), columns=list("abc")).assign(
        name=names,
        result=[["-bad", "good", "other"][y] for y in data.y],
        team=[["[red]\x1b[2J", "blue"][p] for p in data.group],
    )
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    pd.DataFrame(names.to_numpy()[data.edge_index.T.numpy()], columns=["from", "to"]).to_csv(
        tmp_path / "edges.csv", index=False
    )
    graph = ["--nodes", tmp_path / "nodes.csv", "--edges", tmp_path / "edges.csv"]
    return graph, [*graph, "--id", "name", "--label", "result", "--group", "team"]


def test_guide_then_predict_then_audit(fastfair, files, tmp_path):
    graph, everything = files
    shown = fastfair("guide", *everything, *QUICK, "--out", tmp_path / "run").out
    assert r"[red]\x1b[2J" in shown
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == [
        "model.safetensors",
        "report.html",
        "report.json",
        "scores.csv",
    ]
    fastfair("predict", *graph, "--model", tmp_path / "run", "--out", tmp_path / "new")
    assert (tmp_path / "new/scores.csv").read_bytes() == (tmp_path / "run/scores.csv").read_bytes()
    printed = fastfair("predict", *graph, "--model", tmp_path / "run/model.safetensors").out
    scores = pd.read_csv(io.StringIO(printed), dtype=str, keep_default_na=False)
    assert scores["node"][:4].tolist() == ["'=1+1", "007", "NA", "'@x\x1b[2J"]
    assert set(scores["prediction"]) <= {"'-bad", "good", "other"}

    audited = json.loads(fastfair("audit", *everything, "--scores", tmp_path / "new/scores.csv", "--json").out)
    trained = json.loads((tmp_path / "run/report.json").read_text())
    assert audited["metrics"]["gdif"] == pytest.approx(trained["metrics"]["gdif"])
    assert audited["positive"] == trained["positive"] == ("good" if len(trained["classes"]) == 2 else None)
    assert [row["group"] for row in audited["by_group"]] == ["[red]\x1b[2J", "blue"]


def test_condense(fastfair, files, tmp_path):
    options = ["--num-nodes", 0.05, "--epochs", 2, "--no-structure", "--model", "sgc", "--seeds", 1]
    result = json.loads(fastfair("condense", *files[1], *options, "--out", tmp_path / "run", "--json").out)
    assert list(result["baselines"]) == ["Whole graph", "Random subset"]
    small = ff.load(tmp_path / "run/graph.safetensors")
    assert (small.num_nodes, small.num_edges, small.class_names[1]) == (10, 0, "good")
    assert (
        "holds a graph"
        in fastfair("predict", *files[0], "--model", tmp_path / "run/graph.safetensors", fails=True).failure
    )


def test_a_failed_run_leaves_earlier_results_alone(fastfair, files, tmp_path):
    fastfair("guide", *files[1], *QUICK, "--out", tmp_path / "run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    fastfair("guide", *files[1], *QUICK, "--out", tmp_path / "run", "--alpha", 1e38, fails=True)
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir() if path.is_file()} == before


def test_audit_on_a_named_data_set(fastfair, tmp_path):
    data = ff.datasets.load("synthetic")
    pd.DataFrame({"score": data.x[:, 1]}).to_csv(tmp_path / "scores.csv", index=False)
    result = json.loads(fastfair("audit", "--dataset", "synthetic", "--scores", tmp_path / "scores.csv", "--json").out)
    assert result["metrics"] == pytest.approx(ff.audit(data.x[:, 1], data).metrics)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --dataset NAME or --nodes FILE"),
        (["--nodes", "absent.csv"], "needs --label"),
        (["--nodes", "absent.csv", "--label", "y", "--group", "g"], "absent.csv: there is no such file"),
        (["--dataset", "synthetic", "--label", "y"], "--label is for your own --nodes"),
    ],
)
def test_the_input_must_be_clear(fastfair, arguments, message):
    assert message in fastfair("guide", *arguments, fails=True).failure


def test_raw_german_goes_from_file_to_report(fastfair, data_root, tmp_path):
    german = ["--nodes", f"{data_root}/german/german.csv", "--label", "GoodCustomer", "--group", "Gender"]
    result = json.loads(
        fastfair("guide", *german, "--init-epochs", 300, "--epochs", 300, "--json", "--out", tmp_path).out
    )
    assert result["metrics"]["auc"] > 0.6
    assert "Female" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_out_never_replaces_an_input(fastfair, files, tmp_path):
    mine = (tmp_path / "nodes.csv").rename(tmp_path / "scores.csv")
    before, arguments = mine.read_bytes(), [mine if x == tmp_path / "nodes.csv" else x for x in files[1]]
    result = fastfair("guide", *arguments, "--out", tmp_path, fails=True)
    assert "is an input" in result.failure
    assert "backbone" not in result.err
    assert mine.read_bytes() == before


def test_condensing_leaves_no_stale_model_beside_its_report(fastfair, files, tmp_path):
    fastfair("guide", *files[1], *QUICK, "--out", tmp_path / "run")
    fastfair("condense", *files[1], "--method", "cgc", "--seeds", 1, "--no-whole", "--out", tmp_path / "run")
    assert {path.name for path in (tmp_path / "run").iterdir()} == {
        "earlier-1",
        "graph.safetensors",
        "report.html",
        "report.json",
    }
    assert (tmp_path / "run/earlier-1/model.safetensors").exists()


def test_a_class_that_only_test_nodes_have_is_no_error(fastfair, tmp_path):
    table = pd.DataFrame({"a": range(200), "g": ["F", "M"] * 100, "y": ["high"] * 100 + ["low"] * 99 + ["medium"]})
    table.assign(part=["train", "train", "val", "test"] * 50).to_csv(tmp_path / "t.csv", index=False)
    options = "--nodes", tmp_path / "t.csv", "--label", "y", "--group", "g", "--split", "part", "--epochs", 9, "--json"
    assert json.loads(fastfair("train", *options).out)["classes"] == ["high", "low", "medium"]
