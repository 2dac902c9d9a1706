import torch
from torch import Tensor

from fastfair._runtime import checks
from fastfair.groups import Groups, group_codes


class GroupAdversary(torch.nn.Module):
    """GCARe's regulariser (Mao et al., 2023): a linear discriminator that predicts the group from h.

        loss = task_loss + weight * adversary(h, data.group)

    The result is its cross-entropy on the nodes whose group is known. The gradient that reaches h is reversed, so one
    optimiser over the model and this module trains the discriminator to find the groups and the model to hide them.
    It sees h centred and starts at zero, so that its very first step follows the difference between the groups.

    Args:
        in_channels: The width of h.
        num_groups: How many groups there are.

    Example:
        >>> round(ff.nn.GroupAdversary(4, 2)(torch.randn(6, 4), torch.arange(6) % 2).item(), 3)
        0.693
    """

    def __init__(self, in_channels: int, num_groups: int) -> None:
        super().__init__()
        shape = checks.whole_number("num_groups", num_groups, 2), checks.whole_number("in_channels", in_channels, 1)
        self.weight, self.bias = torch.nn.Parameter(torch.zeros(shape)), torch.nn.Parameter(torch.zeros(num_groups))

    def forward(self, h: Tensor, group: Tensor, node_weight: Tensor | None = None) -> Tensor:
        """h is [N, in_channels] and `group` is [N], −1 for unknown. `node_weight`, [N], makes the mean weighted."""
        checks.shaped("h", h, ("N", self.weight.shape[1]))
        group = group_codes(group, len(h))
        if group.is_cpu and not torch.compiler.is_compiling() and len(group) and group.max() >= len(self.bias):
            groups = Groups.of(group)
            # Codes are ranked only if all occur, or a batch that lacks one would rank them otherwise.
            if len(groups) != len(self.bias):
                raise ValueError(
                    f"group holds the codes {groups.codes}, but num_groups is {len(self.bias)}. "
                    "Number them from 0, as ff.Groups.of(group).index does."
                )
            group = groups.index
        share = (group >= 0).to(h.dtype) if node_weight is None else node_weight * (group >= 0)
        share = share / share.sum().clamp_min(torch.finfo(share.dtype).tiny)
        # Reversing the small tensors around the product spares passes over h. Groups lie along the first axis,
        # where a softmax over so few is vectorised.
        logits = _reversed(_reversed(self.weight) @ h.T)
        logits = logits + (self.bias - logits @ share)[:, None]
        return -(share * logits.log_softmax(0).gather(0, group.clamp_min(0)[None])[0]).sum()


def _reversed(x: Tensor) -> Tensor:
    """x, with the opposite gradient."""
    return x.detach() - (x - x.detach())
