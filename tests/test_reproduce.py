import json
import math

import pytest

from fastfair.experiments import classifier, presets
from fastfair.experiments.grids import GRIDS
from fastfair.experiments.summary import Summary
from fastfair.methods import METHODS


@pytest.fixture
def reproduce(fastfair, tmp_path):
    def run(table, *options, fails=False):
        result = fastfair("reproduce", table, "--dataset", "synthetic", "--out", tmp_path, *options, fails=fails)
        return result if fails or "--json" not in options else (json.loads(result.out), result.err)

    return run


def test_a_table_is_written_in_every_form(reproduce, tmp_path):
    result = reproduce("guide", "--backbone", "gcn", "--seeds", 2, "--epochs", 3)
    markdown = (tmp_path / "guide/results.md").read_text(encoding="utf-8")
    for name in ("FairGNN", "NIFTY", "PFR", "GUIDE − InFoRM"):
        assert name in result.out
        assert f"| GCN | {name} |" in markdown
    assert len(json.loads((tmp_path / "guide/results.json").read_text())["entries"]) == 6
    assert (tmp_path / "guide/plot.png").read_bytes().startswith(b"\x89PNG")


def test_only_new_or_changed_cells_are_run(reproduce, monkeypatch):
    options = "ablation", "--backbone", "gcn", "--method", "guide+no-attention", "--json", "--epochs", 3
    first, _ = reproduce(*options, "--seeds", 1)
    second, progress = reproduce(*options, "--seeds", 2)
    assert "seed 0" not in progress
    assert "seed 1" in progress
    assert second["entries"][0]["runs"]["0"] == first["entries"][0]["runs"]["0"]
    entry = {"methods": ["guide"], "datasets": ["synthetic"], "settings": {"beta": 3.0}}
    monkeypatch.setitem(presets.packaged("presets.toml"), "preset", [entry])
    assert "seed 0" in reproduce(*options, "--seeds", 1)[1]


def test_a_condensed_graph_serves_every_model(reproduce, tmp_path):
    models = "--backbone", "sgc", "--backbone", "mlp"
    result, _ = reproduce("cross-architecture", *models, "--seeds", 1, "--epochs", 1, "--json")
    assert len(result["entries"]) == 4
    assert len(list((tmp_path / "graphs").iterdir())) == 2


def test_a_data_set_that_cannot_be_had_is_reported_as_not_run(reproduce, tmp_path, monkeypatch):
    def unreachable(*arguments, **options):
        raise OSError("no route")

    monkeypatch.setattr("pooch.retrieve", unreachable)
    options = "--dataset", "income", "--root", tmp_path / "empty", "--method", "vanilla", "--backbone", "gcn"
    result, _ = reproduce("guide", *options, "--seeds", 1, "--epochs", 2, "--json")
    assert [entry["dataset"] for entry in result["entries"]] == ["synthetic"]
    assert result["not_run"][0]["dataset"] == "income"
    assert "income.csv" in result["not_run"][0]["reason"]


def test_the_search_chooses_on_validation_nodes_alone(reproduce, monkeypatch):
    import fastfair as ff

    data = ff.datasets.synthetic(200)
    data.y[data.test_mask] = -1
    monkeypatch.setattr(ff.datasets, "load", lambda *_: data)
    result, _ = reproduce("search", "--method", "doscond", "--epochs", 1, "--json")
    assert [trial["method"] for trial in result["chosen"]] == ["doscond", "doscond+parity", "doscond+adversarial"]
    plain = [trial["balanced_accuracy"] for trial in result["trials"] if trial["method"] == "doscond"]
    assert result["chosen"][0]["balanced_accuracy"] >= max(plain) - 0.015


@pytest.mark.parametrize(("options", "message"), [(["gide"], "guide"), (["guide", "--method", "gcond"], "the method")])
def test_an_unknown_name_is_refused(reproduce, options, message):
    assert message in reproduce(*options, fails=True).failure


def test_differences_are_paired_and_published_figures_stand_beside_ours():
    grid = GRIDS["guide"].filtered(["credit"], ["gcn"], ["vanilla", "guide"])
    values = [0.5, 0.6, 0.7, 0.51, 0.62, 0.73]
    summary = Summary(grid, grid.cells(range(3)), [dict.fromkeys(grid.metrics("credit"), value) for value in values])
    (difference,) = summary.differences()
    assert difference.metrics["auc"] == pytest.approx((0.02, 4.302653 * 0.01 / math.sqrt(3)))
    assert next(summary.tables()).rows[0][2] == "0.600 ± 0.100 [0.68]"
    assert summary.entries["credit", "gcn", "guide"].published["individual_unfairness"] == 1930


def test_every_preset_has_a_source_and_settings_that_its_method_takes():
    for entry in presets.packaged("presets.toml")["preset"]:
        assert entry["source"]
        for method in METHODS.keys() & entry["methods"]:
            assert classifier(method, entry["datasets"][0]).settings().keys() >= entry["settings"].keys()


def test_a_truncated_cell_is_run_again(reproduce, tmp_path):
    options = "guide", "--backbone", "gcn", "--method", "vanilla", "--json", "--epochs", 3, "--seeds", 1
    first, _ = reproduce(*options)
    (cell,) = (tmp_path / "cells").iterdir()
    cell.write_text(cell.read_text()[:40])
    second, progress = reproduce(*options)
    assert "seed 0" in progress
    assert second["entries"][0]["metrics"]["auc"] == first["entries"][0]["metrics"]["auc"]
