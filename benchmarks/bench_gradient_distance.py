import pytest
import torch

import fastfair as ff
from benchmarks.ways import compiled, with_gradient

SHAPES = {"40 classes of 256×128 and 40×256": (40, [(256, 128), (40, 256)]), "7 classes of 7×1433": (7, [(7, 1433)])}


def distance(u, v):
    return (1 - (u * v).sum(-1) / (u.norm(dim=-1) * v.norm(dim=-1) + 1e-6)).sum(-1)


def eager(synthetic, real, weight):
    return sum(weight @ distance(u, v) for u, v in zip(synthetic, real, strict=True))


def class_by_class(synthetic, real, weight):
    return sum(
        w * distance(a, b) for u, v in zip(synthetic, real, strict=True) for w, a, b in zip(weight, u, v, strict=True)
    )


WAYS = {
    "fastfair": ff.ops.gradient_distance,
    "eager": eager,
    "torch.compile": eager,
    "a loop over classes": class_by_class,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", SHAPES)
def test_gradient_distance(measure, pytestconfig, name, way):
    classes, shapes = SHAPES[name]
    like = {"device": pytestconfig.option.device, "dtype": getattr(torch, pytestconfig.option.dtype)}
    synthetic, real = ([torch.randn(classes, *shape, **like) for shape in shapes] for _ in range(2))
    weight, function = torch.rand(classes, **like), compiled(eager) if way == "torch.compile" else WAYS[way]
    call = with_gradient(lambda *x: function(x, real, weight), *(x.requires_grad_() for x in synthetic))
    measure(f"gradient_distance, {name}", way, call)
