"""Groups and masks are what the user meant."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fastfair as ff

DATA = ff.datasets.synthetic(300, num_groups=3)
SIM, Z = ff.Similarity.from_graph(DATA.edge_index, 300), DATA.x[:, 1]


@given(st.lists(st.integers(0, 2**60), min_size=3, max_size=3, unique=True).map(sorted), st.integers(-99, -1))
def test_any_codes_give_the_same_figures_under_their_own_names(codes, unknown):
    plain, coded = DATA.group.clone(), torch.tensor(codes)[DATA.group]
    plain[:9], coded[:9] = -1, unknown
    report = ff.audit(Z, DATA, group=coded)
    assert report.by_group.index.tolist() == codes
    assert report.metrics == ff.audit(Z, DATA, group=plain).metrics
    for module in (ff.ops, ff.reference):
        torch.testing.assert_close(module.group_unfairness(Z, SIM, coded), ff.ops.group_unfairness(Z, SIM, plain, 3))
    assert ff.nn.FairnessLoss(SIM, coded)(Z) == ff.nn.FairnessLoss(SIM, plain)(Z)


@pytest.mark.parametrize(
    "form",
    [
        torch.Tensor.float,
        torch.Tensor.numpy,
        torch.Tensor.tolist,
        torch.nn.functional.one_hot,
        lambda group: group[:, None].to(torch.uint8),
        lambda group: np.array(["a", "b", "c"])[group],
        lambda group: pd.Series(np.array(["a", "b", "c"])[group], dtype="category"),
    ],
)
def test_every_form_of_the_same_groups(form):
    assert torch.equal(ff.Groups.of(form(DATA.group)).index, DATA.group)


def test_columns_give_their_intersections():
    groups = ff.Groups.of(pd.DataFrame({"sex": ["F", "M", "F", None], "age": [1, 1, 2, 2]}))
    assert (groups.names, groups.index.tolist()) == (["F & 1", "F & 2", "M & 1"], [0, 2, 1, -1])


def test_sens_serves_and_nothing_is_guessed(data):
    expected, data.sens = ff.audit(data.x[:, 1], data).metrics, data.pop("group").float()
    assert ff.audit(data.x[:, 1], data).metrics == expected
    del data.sens
    needy = ff.GUIDE(), ff.FairClassifier(), ff.FairGNN(), ff.NIFTY(), ff.FairGB()
    for work in (
        *(model.fit for model in needy),
        lambda data: ff.audit(data.x[:, 1], data),
        lambda data: ff.condense(data, 9),
    ):
        with pytest.raises(ValueError, match=r"data.group = ff.datasets.degree_groups"):
            work(data)
    free = ff.FairClassifier(None, max_delta_sp=1, max_delta_eo=1), ff.GUIDE(beta=0, init_epochs=2)
    for model in (*free, ff.Vanilla(), ff.InFoRM(), ff.PFR(), ff.Smoothing()):
        assert model.set_params(epochs=2).fit(data).predict(data).shape == (600,)


@pytest.mark.parametrize("dtype", [torch.long, torch.uint8, torch.float32])
def test_a_mask_of_any_dtype_is_a_mask(dtype):
    mask = DATA.val_mask
    assert ff.audit(Z, DATA, mask=mask.to(dtype)).metrics == ff.audit(Z, DATA, mask=mask).metrics
    assert SIM.subgraph(mask.to(dtype)).num_nodes == mask.sum()
    assert torch.equal(
        ff.ops.pair_unfairness(Z, SIM, mask.to(dtype).numpy())[1], ff.ops.pair_unfairness(Z, SIM, mask)[1]
    )


def test_several_splits_need_a_choice(data):
    data.train_mask = torch.stack([data.train_mask, data.val_mask], 1)
    with pytest.raises(ValueError, match=r"2 splits.*data.train_mask\[:, 0\]"):
        ff.Vanilla().fit(data)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_adjacency_stands_for_the_edges(data, layout):
    adjacency, sparse = (
        torch.zeros(600, 600).index_put_(tuple(data.edge_index), torch.tensor(1.0)).to_sparse(layout=layout),
        data.clone(),
    )
    sparse.adj_t, sparse.edge_index = adjacency, None
    torch.testing.assert_close(
        *(ff.Similarity.from_graph(edges, 600).to_edges() for edges in (adjacency, data.edge_index))
    )
    torch.testing.assert_close(*(ff.Vanilla(epochs=3).fit(each).predict(each) for each in (sparse, data)))
