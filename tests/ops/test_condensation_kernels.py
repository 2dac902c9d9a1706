import pytest
import torch

from fastfair._runtime import native
from fastfair.ops.linear_steps import LinearSteps
from fastfair.ops.pair_mlp import pair_mlp
from tests.ops.cases import TOLERANCE, assert_near, evaluate


@pytest.mark.parametrize("dtype", list(TOLERANCE))
@pytest.mark.parametrize(("nodes", "width"), [(3, 16), (40, 80)])
def test_pair_mlp(instruction_set, monkeypatch, nodes, width, dtype):
    inputs = [torch.randn(rows, width, dtype=dtype) for rows in (nodes, nodes, width, 3)]
    fused = evaluate(pair_mlp, *inputs)
    monkeypatch.setattr(native, "has_shortcuts", lambda device: False)
    assert_near(fused, evaluate(pair_mlp, *(x.double() for x in inputs)), 10 * TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", list(TOLERANCE))
@pytest.mark.parametrize(("nodes", "features", "classes"), [(2, 1, 2), (35, 90, 7), (9, 16, 19)])
def test_linear_steps_are_torchs_adam(instruction_set, nodes, features, classes, dtype):
    x, y = torch.randn(nodes, features, dtype=dtype), torch.randint(classes, (nodes,))
    layer = torch.nn.Linear(features, classes, dtype=dtype)
    weight, bias = (parameter.detach().clone() for parameter in layer.parameters())
    fused, optimizer = LinearSteps(weight, bias, 0.01), torch.optim.Adam(layer.parameters(), 0.01)
    for steps in (2, 5):
        fused.run(x, y, steps)
        for _ in range(steps):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(layer(x), y).backward()
            optimizer.step()
    assert_near([weight, bias], [parameter.detach() for parameter in layer.parameters()], 10 * TOLERANCE[dtype])
