import pytest
import torch

import fastfair as ff
from fastfair._runtime import native
from tests.ops.cases import groups, similarity

Z, SCORE = torch.randn(40, 3), torch.randn(40)


def with_value(group, value):
    return group.index_fill(0, torch.tensor([7]), value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda sim: ff.ops.node_unfairness(Z[:39], sim), r"z must have shape \[40\] or \[40, d\].*\[39, 3\]"),
        (lambda sim: ff.ops.individual_unfairness(Z[None], sim), r"z must have shape.*\[1, 40, 3\]"),
        (lambda sim: ff.ops.node_unfairness(Z.long(), sim), "z must be a dense floating-point tensor.*int64"),
        (lambda sim: ff.ops.node_unfairness(Z.numpy(), sim), "z must be.*ndarray"),
        (lambda sim: ff.ops.node_unfairness(Z, sim.to_edges()), "sim must be a fastfair.Similarity, but is tuple"),
        (lambda sim: ff.ops.node_unfairness(Z.to("meta"), sim), "z is on device meta, but sim is on cpu"),
        (lambda sim: ff.ops.pair_unfairness(Z, sim, [3, 40]), r"nodes\[1\] is 40"),
        (lambda sim: ff.ops.group_unfairness(Z, sim, SCORE), "group must hold integers"),
        (lambda sim: ff.ops.group_unfairness(Z, sim, groups(sim)[1:]), r"group must have shape \[40\]"),
        (lambda sim: ff.ops.group_unfairness(Z, sim, groups(sim), 2), r"group\[3\] is 2"),
        (lambda sim: ff.ops.group_unfairness(Z, sim, with_value(groups(sim), 4), 5), "group 3 has no stored pairs"),
        (lambda sim: ff.nn.FairnessLoss(sim, torch.full((40,), -1)), "unknown.* for every node"),
        (lambda sim: ff.nn.FairnessLoss(sim, groups(sim), alpha=-1), "alpha must be.*-1"),
        (lambda sim: ff.ops.gdif(Z), r"u must have shape \[G\]"),
        (lambda sim: ff.ops.similarity_attention(Z, Z, SCORE, sim), r"score_dst must have shape \[40\]"),
        (lambda sim: ff.ops.similarity_attention(Z, SCORE, SCORE[1:], sim), r"score_src.*\[39\]"),
        (lambda sim: ff.ops.similarity_attention(Z, SCORE, SCORE, sim, dropout=1.0), "dropout must be.*1.0"),
        (lambda sim: ff.ops.similarity_attention(Z, SCORE, SCORE, sim, torch.nan), "negative_slope.*nan"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(similarity("factored"))


def test_the_bindings_check_what_they_are_given():
    matrix, x = similarity("factored").operand(torch.float32).matrix, torch.randn(40, 4)
    for arguments, message in [
        ((x, matrix, torch.empty(39, 4)), "out has the wrong size"),
        ((x.double(), matrix, x.double()), "weights has the wrong dtype"),
        ((Z, matrix, Z), "the width must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            native.launch("product", *arguments)


def test_changing_returned_edges_does_not_reach_the_kernels():
    sim, z = similarity("asymmetric"), Z.clone().requires_grad_()
    expected = torch.autograd.grad(ff.ops.pair_unfairness(z, sim)[1].sum(), z)
    edge_index, values = ff.ops.pair_unfairness(z, sim)
    for tensor in (edge_index, *sim.to_edges()):
        tensor.fill_(10**9)
    assert torch.equal(torch.autograd.grad(values.sum(), z)[0], expected[0])
    assert torch.equal(ff.ops.pair_unfairness(z, sim)[1], values)
