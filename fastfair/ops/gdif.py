"""GDIF and its loss work on G numbers, so on every device they are the reference behind a check."""

from torch import Tensor

from fastfair import reference
from fastfair._runtime import checks
from fastfair.ops.inputs import check_floats


def gdif(u: Tensor) -> Tensor:
    """Group disparity of individual fairness, Σ_{p<q} max(U_p/U_q, U_q/U_p). At best G(G−1)/2.

    Args:
        u: U, `[G]`.

    Example:
        >>> ff.ops.gdif(torch.tensor([1.0, 2.0])).item()
        2.0
    """
    return reference.gdif(_checked(u))


def gdif_loss(u: Tensor) -> Tensor:
    """GDIF's smooth stand-in, Σ_{p<q} (U_p/U_q − 1)² + (U_q/U_p − 1)². At best 0.

    Args:
        u: U, `[G]`.

    Example:
        >>> ff.ops.gdif_loss(torch.tensor([1.0, 2.0])).item()
        1.25
    """
    return reference.gdif_loss(_checked(u))


def _checked(u: Tensor) -> Tensor:
    check_floats("u", u)
    checks.shaped("u", u, ("G",))
    return u
