"""Higher derivatives, and the ops under torch's own tooling."""

import sys

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import fastfair as ff
from tests.ops.cases import KINDS, OPS, assert_near, attention_of, evaluate, groups, similarity


def derivatives(module, op, z, sim, order):
    z = z.detach().requires_grad_()
    torch.manual_seed(1)
    current, found = OPS[op](module, z, sim), []
    for _ in range(order):
        (current,) = torch.autograd.grad(current.square().sum(), z, create_graph=True)
        found.append(current)
    return found


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("op", OPS)
def test_second_and_third_derivatives(device, op, kind):
    sim, z = similarity(kind, device=device), torch.randn(40, 3, dtype=torch.float64, device=device)
    assert_near(derivatives(ff.ops, op, z, sim, 3), derivatives(ff.reference, op, z, sim, 3), 1e-9)


@pytest.mark.parametrize("op", ["node_unfairness", "pair_unfairness", "fairness_loss"])
def test_second_derivatives_of_nearly_constant_scores(device, op):
    sim, z = similarity("factored", device=device), 100 + 0.01 * torch.randn(40, 3, device=device)
    assert_near(derivatives(ff.ops, op, z, sim, 2), derivatives(ff.reference, op, z.double(), sim, 2), 1e-4)


def test_finite_differences(device):
    sim = similarity("asymmetric", 6, 14, device=device)
    inputs = [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in ((6, 2), 6, 6)]
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda *x: ff.ops.similarity_attention(*x, sim), inputs)
        assert check(lambda z: ff.ops.node_unfairness(z, sim), inputs[:1])


def test_attention_refuses_a_second_derivative_past_its_limit(monkeypatch):
    monkeypatch.setattr(sys.modules["fastfair.ops.similarity_attention"], "MAX_SECOND_ORDER_SIZE", 10)
    arguments = ff.ops, "similarity_attention", torch.randn(40, 3), similarity("factored")
    assert derivatives(*arguments, 1)[0].isfinite().all()
    with pytest.raises(RuntimeError, match="second derivatives of similarity_attention are limited to 10"):
        derivatives(*arguments, 2)


def test_a_similarity_first_used_in_inference_mode_can_train(device):
    sim, z = similarity("factored", device=device), torch.randn(40, 3, device=device)
    fairness = ff.nn.FairnessLoss(sim, groups(sim))
    with torch.inference_mode():
        expected = fairness(attention_of(ff.ops, z, sim)).item()
    assert evaluate(lambda z: fairness(attention_of(ff.ops, z, sim)), z)[0].item() == expected


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.arguments = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "fastfair":
            self.arguments[op] = args
        return op(*args, **(kwargs or {}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "op", ["node_unfairness", "pair_unfairness", "group_unfairness", "fairness_loss", "attention_with_dropout"]
)
def test_opcheck(device, op):
    sim = similarity("factored", 12, 20, device=device).materialize(torch.float32)
    with Calls() as calls:
        evaluate(lambda z: OPS[op](ff.ops, z, sim), torch.randn(12, 3, device=device))
    assert len(calls.arguments) >= 2
    for native, (first, *rest) in calls.arguments.items():
        rest = [x.detach() if isinstance(x, torch.Tensor) else x for x in rest]
        # Only the forward ops are traced with a gradient: torch.compile takes no second derivatives.
        torch.library.opcheck(native, (first.detach().requires_grad_("backward" not in native.name()), *rest))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "compiler"), [("factored", "inductor"), ("asymmetric", "aot_eager")])
def test_compiles_with_no_graph_break(device, kind, compiler):
    torch.compiler.reset()
    sim, fresh = similarity(kind, device=device).materialize(), similarity(kind, device=device)
    group, nodes = groups(sim), torch.tensor([3, 1], device=device)
    layer, fairness = ff.nn.SimilarityAttention(5, 3, heads=2).to(device), ff.nn.FairnessLoss(sim, group)

    def everything(x):
        z = layer(x, sim)
        pairs = ff.ops.pair_unfairness(z, sim)[1].mean() + ff.ops.pair_unfairness(z, sim, nodes)[1].sum()
        gdif = ff.ops.gdif(ff.ops.group_unfairness(z, fresh, group, 3))
        return fairness(z) + ff.ops.individual_unfairness(z, fresh) + gdif + pairs

    x = torch.randn(40, 5, device=device)
    assert_near(evaluate(torch.compile(everything, fullgraph=True, backend=compiler), x), evaluate(everything, x), 1e-4)
