import json

import pytest
import torch
from scipy.stats import ttest_rel

import fastfair as ff


class Ridge:
    """A user's own method."""

    fits = 0

    def __init__(self, seed, penalty=1.0):
        self.seed, self.penalty = seed, penalty

    def fit(self, data, sim):
        Ridge.fits += 1
        self.test_labels = data.y[data.test_mask]
        x, y = data.x[data.train_mask], data.y[data.train_mask] - 0.5
        self.weight = torch.linalg.solve(x.T @ x + self.penalty * torch.eye(12), x.T @ y) + 0.01 * torch.randn(12)
        data.x.zero_()
        return self

    def predict(self, data, sim):
        return DATA.x @ self.weight


DATA = ff.datasets.synthetic(400)
METHODS = {"mine & co_": Ridge, "plain": lambda seed: ff.Vanilla(epochs=30, seed=seed)}


def test_the_figures_are_each_runs_and_the_differences_are_paired():
    result = ff.compare(METHODS, DATA, seeds=3)
    plain = [ff.audit(METHODS["plain"](seed).fit(DATA).predict(DATA), DATA).metrics["auc"] for seed in range(3)]
    assert [result.table.loc["plain", "auc"], result.std.loc["plain", "auc"]] == pytest.approx(
        [sum(plain) / 3, float(torch.tensor(plain).double().std())], rel=1e-4
    )
    mine = result.runs[result.runs.method != "plain"].auc
    assert result.differences.set_index("metric").loc["auc", "p"] == pytest.approx(ttest_rel(plain, mine).pvalue)
    assert (result.table["seconds"] > 0).all()
    assert r"mine \& co\_" in result.to_latex()
    assert result.to_latex().isascii()
    assert "mine &amp; co_" in result.to_html()
    assert len(result.to_csv().splitlines()) == 7


def test_a_failure_is_reported_and_the_others_go_on():
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        result = ff.compare({"mine": Ridge, "broken": lambda seed: 1 / 0}, {"a": DATA, "b": DATA}, seeds=2)
    assert result.table.index.tolist() == [("a", "mine"), ("b", "mine")]
    assert "a, broken failed" in result.to_html()


def test_it_resumes_and_runs_again_what_changed(tmp_path):
    fits = Ridge.fits
    tables = [
        ff.compare({"mine": lambda seed, p=p: Ridge(seed, p)}, DATA, seeds, out=tmp_path).runs
        for p, seeds in ((1, 2), (1, 3), (9, 1))
    ]
    assert Ridge.fits - fits == 4
    assert tables[1][:2].equals(tables[0])


def test_a_grid_is_searched_on_validation_nodes_with_one_budget():
    grid, fits = {"mine & co_": {"penalty": [1e9, 1.0, 1e8]}, "plain": {"learning_rate": [0, 0.01]}}, Ridge.fits
    scrambled = DATA.clone()
    scrambled.y[DATA.test_mask] = 1 - DATA.y[DATA.test_mask]
    result = ff.compare(METHODS, scrambled, 1, grid=grid)
    assert result.chosen == {"mine & co_": {"penalty": 1.0}, "plain": {"learning_rate": 0.01}}
    assert Ridge.fits - fits == 3


def test_condensers_are_compared_too(tmp_path):
    def first_rows(data, num_nodes):
        return data.subgraph(data.train_mask.nonzero()[:: 200 // num_nodes, 0])

    methods = {"whole": "whole", "cgc": "cgc", "mine": first_rows, "short": {"method": "doscond", "epochs": 2}}
    result = ff.compare(methods, DATA, 2, num_nodes=20, evaluation={"steps": 20}, out=tmp_path)
    assert result.table.index.tolist() == list(methods)
    assert (result.table["auc"] > 0.6).all()
    assert "Trade-offs" in result.to_html()


def test_the_command(fastfair, tmp_path):
    options = "--dataset", "synthetic", "--method", "vanilla", "--method", "smoothing", "--seeds", 2, "--out", tmp_path
    table = json.loads(fastfair("compare", *options, "--json").out)["table"]
    assert table["smoothing"]["geary_c"] < table["vanilla"]["geary_c"]
    again = fastfair("compare", *options)
    assert "smoothing" in again.out
    assert "backbone" not in again.err
    assert (tmp_path / "comparison.tex").exists()
