import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_fairness_loss(run):
    result = run("fairness_loss")
    plain, fair = result["plain"].metrics, result["fair"].metrics
    assert fair["geary_c"] < plain["geary_c"]
    assert fair["gdif"] < 1.05 < plain["gdif"]


def test_gradient_matching(run):
    assert run("gradient_matching")["report"].metrics["balanced_accuracy"] > 0.75


def test_csv_to_report(run):
    run("csv_to_report")
    assert "approved" in Path("loans-example/report.html").read_text(encoding="utf-8")


def test_stock_model_on_saved_graph(run):
    assert run("stock_model_on_saved_graph")["accuracy"] > 0.68  # on the whole graph, such a model has 0.78


def test_compare_your_method(run):
    assert len(run("compare_your_method")["result"].runs) == 9
    assert all("Forest" in Path(f"comparison.{kind}").read_text(encoding="utf-8") for kind in ("html", "tex"))


def test_mini_batches(run):
    assert run("mini_batches")["report"].metrics["auc"] > 0.85


def test_link_prediction(run):
    (plain_auc, plain_gdif), (auc, gdif) = run("link_prediction")["results"].values()
    assert gdif < min(plain_gdif, 1.05)
    assert auc > plain_auc - 0.05
