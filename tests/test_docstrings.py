"""Every public name explains each of its arguments, and has an example that runs."""

import doctest
import inspect
import re

import pandas as pd
import pytest
import torch

import fastfair as ff

PUBLIC = {name: getattr(ff, name) for name in ff.__all__ if not inspect.ismodule(getattr(ff, name))}
for package in (ff.ops, ff.nn, ff.datasets, ff.experiments, ff.metrics):
    PUBLIC |= {f"{package.__name__}.{name}": getattr(package, name) for name in package.__all__}
PUBLIC = {name: value for name, value in PUBLIC.items() if callable(value)}
PUBLIC |= {
    f"Similarity.{name}": getattr(ff.Similarity, name) for name in vars(ff.Similarity) if name.startswith("from_")
}
PUBLIC["Groups.of"] = ff.Groups.of


@pytest.mark.parametrize("name", PUBLIC)
def test_each_argument_is_named_and_explained(name):
    parameters = inspect.signature(PUBLIC[name]).parameters if name != "Similarity" else {}
    assert not [each for each in parameters.values() if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    assert not parameters.keys() - set(re.findall(r"(?m)^    (\w+): ", inspect.getdoc(PUBLIC[name])))


@pytest.mark.filterwarnings("ignore:FairClassifier did not meet")
@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(PUBLIC[name]), {"ff": ff, "torch": torch, "pd": pd}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
