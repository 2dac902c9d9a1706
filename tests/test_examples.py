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
