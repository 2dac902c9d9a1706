import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fastfair as ff
from tests.ops.cases import TOLERANCE, assert_near, evaluate

METRICS = ["cosine", "squared"]


def both_ways(layers, weight, metric):
    """The distance and its gradients by both lists, from the kernels and from the reference."""
    half = len(layers) // 2

    def distance(module):
        # The first term keeps a skipped bias in the graph.
        return lambda *x: (
            0 * sum(part.sum() for part in x).float() + module.gradient_distance(x[:half], x[half:], weight, metric)
        )

    return evaluate(distance(ff.ops), *layers), evaluate(distance(ff.reference), *layers)


@given(
    shapes=st.lists(st.tuples(st.integers(0, 9), st.integers(2, 70)) | st.tuples(st.integers(1, 9)), max_size=3),
    classes=st.none() | st.integers(1, 4),
    metric=st.sampled_from(METRICS),
    dtype=st.sampled_from(list(TOLERANCE)),
)
def test_random_layers(device, shapes, classes, metric, dtype):
    lead, weight = ((), None) if classes is None else ((classes,), torch.rand(classes, device=device))
    layers = [torch.randn(*lead, *shape, dtype=dtype, device=device) for shape in [(3, 2, 4), *shapes] * 2]
    assert_near(*both_ways(layers, weight, metric), TOLERANCE[dtype])


@pytest.mark.parametrize("metric", METRICS)
def test_each_instruction_set_and_thread_count(instruction_set, threads, metric):
    layers, results = [torch.randn(6, *shape) for shape in [(300, 130), (7,), (9, 1433)] * 2], []
    for count in (1, 3):
        threads(count)
        ours, plain = both_ways(layers, torch.arange(6.0), metric)
        assert_near(ours, plain, 2e-5)
        results.append(ours)
    assert all(map(torch.equal, *results))


def test_more_layers_than_one_launch_takes(device):
    assert_near(*both_ways([torch.randn(2, 3, device=device) for _ in range(140)], None, "cosine"), 2e-5)


@pytest.mark.parametrize("module", ["ops", "reference"])
def test_values(device, module):
    u = [torch.tensor([[3.0, 4], [1, 0]], device=device), None, torch.tensor([1.0, 2], device=device)]
    v = [torch.tensor([[6.0, 8], [0, 2]], device=device), None, torch.tensor([1.0, 5], device=device)]
    distance = getattr(ff, module).gradient_distance
    assert distance(u, v).item() == pytest.approx(1)
    assert distance(u, v, metric="squared").item() == 25 + 5 + 9


def test_zero_rows_and_strided_halves(device):
    u, v = torch.randn(2, 6, 4, device=device).half().mT
    u[1], v[2], u[3], v[3] = 0, 0, 0, 0
    u, v = u * 1e-3, v * 1e-3
    ours, plain = both_ways([u, v], None, "cosine")
    assert ours[0].dtype == torch.float32
    assert all(x.isfinite().all() for x in ours)
    assert_near(ours, plain, 2e-3)


@pytest.mark.parametrize("metric", METRICS)
def test_second_derivatives_and_class_weights(device, metric):
    u, v = (torch.randn(2, 3, 4, dtype=torch.float64, device=device, requires_grad=True) for _ in range(2))
    weight = torch.rand(2, dtype=torch.float64, device=device)
    assert torch.autograd.gradcheck(
        lambda u, w: ff.ops.gradient_distance([u], [v], w, metric), (u, weight.clone().requires_grad_())
    )
    assert torch.autograd.gradgradcheck(lambda u, v: ff.ops.gradient_distance([u], [v], weight, metric), (u, v))


def test_backward_twice_gives_separate_tensors():
    u, v = torch.randn(3, 4, requires_grad=True), torch.randn(3, 4)
    distance = ff.ops.gradient_distance([u], [v])
    (first,) = torch.autograd.grad(distance, u, retain_graph=True)
    expected = first.clone()
    first.zero_()
    torch.testing.assert_close(torch.autograd.grad(distance, u)[0], expected)


def test_it_takes_what_autograd_returns(device):
    model, x = (
        torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.Tanh(), torch.nn.Linear(4, 3)).to(device),
        torch.randn(6, 5),
    )

    def gradients(x):
        return torch.autograd.grad(model(x).logsumexp(1).mean(), list(model.parameters()), create_graph=True)

    real = [gradient.detach() for gradient in gradients(torch.randn(9, 5).to(device))]
    both = (
        evaluate(lambda x, m=m: m.gradient_distance(gradients(x), real), x.to(device)) for m in (ff.ops, ff.reference)
    )
    assert_near(*both, 1e-4)


@pytest.mark.slow
def test_compiles_and_passes_opcheck(device):
    u, v, weight = (
        torch.randn(2, 3, 4, device=device),
        torch.randn(2, 3, 4, device=device),
        torch.rand(2, device=device),
    )

    def distance(u):
        return ff.ops.gradient_distance([u, None], [v, None], weight)

    assert_near(evaluate(torch.compile(distance, fullgraph=True, backend="aot_eager"), u), evaluate(distance, u), 1e-6)
    native, arguments = torch.ops.fastfair, ([u], [v], weight, True)
    torch.library.opcheck(native.gradient_distance.default, arguments)
    torch.library.opcheck(
        native.gradient_distance_backward.default, (*native.gradient_distance(*arguments), *arguments, False)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([torch.eye(2)], []), "synthetic has 1 gradients, but real has 0"),
        (([torch.eye(2)], [torch.eye(3)]), r"synthetic\[0\] has shape \[2, 2\], but real\[0\] has \[3, 3\]"),
        (([torch.eye(2)], [None]), r"real\[0\] must be"),
        (([torch.eye(2)], [torch.eye(2, device="meta")]), r"real\[0\] on meta"),
        (([torch.eye(2)], [torch.eye(2)], torch.ones(3)), "class_weight has 3 classes"),
        (([torch.ones(2)], [torch.ones(2)]), "nothing to compare"),
        ((torch.eye(2), torch.eye(2)), "must be lists"),
        (([torch.eye(2)], [torch.eye(2)], None, "mse"), "metric must be one of cosine, squared"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ff.ops.gradient_distance(*arguments)
