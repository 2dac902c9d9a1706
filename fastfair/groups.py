"""The groups that fairness compares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastfair._runtime import checks


@dataclass(frozen=True, eq=False)
class Groups:
    """Each node's group. Whatever takes a `group` builds one of these with `Groups.of`.

    Args:
        index: `[N]`, each node's place in `codes`, or −1 if its group is unknown.
        codes: The codes that occur, in ascending order.
        names: What a report calls each of them.

    Example:
        >>> groups = ff.Groups.of([7, 2, -1, 7])
        >>> groups.codes, groups.index.tolist()
        ([2, 7], [1, 0, -1, 1])
    """

    index: Tensor
    codes: list[Any]
    names: list[Any]

    @staticmethod
    def of(values: Any, num_nodes: int | None = None, names: Sequence[str] | Mapping[int, str] | None = None) -> Groups:
        """Reads groups in any usual form.

        Args:
            values: `[N]` whole numbers, of which negative ones and NaN are unknown; `[N]` strings; or a one-hot
                `[N, G]` matrix, in which a row of zeros is unknown.
            num_nodes: The N to insist on.
            names: A name for each code, or for each code that occurs.

        Example:
            >>> ff.Groups.of(["F", "M", "F"]).names
            ['F', 'M']
        """
        if isinstance(values, Groups):
            groups = values
        elif not isinstance(values, Tensor) and np.asarray(values).dtype.kind in "OU":
            groups = _from_text(values)
        else:
            groups = _from_codes(_codes(checks.as_tensor("group", values)))
        checks.shaped("group", groups.index, ("N" if num_nodes is None else num_nodes,))
        if not groups.codes:
            raise ValueError("group is unknown (negative) for every node")
        if names is None:
            return groups
        if isinstance(names, Mapping) or (isinstance(groups.codes[-1], int) and groups.codes[-1] < len(names)):
            return replace(groups, names=[names[code] for code in groups.codes])
        if len(names) != len(groups):
            raise ValueError(f"group_names has {len(names)} names, but the groups are {groups.codes}")
        return replace(groups, names=list(names))

    def __len__(self) -> int:
        return len(self.codes)


def require_two_groups(index: Tensor, who: str, need: str) -> None:
    if len(index[index >= 0].unique()) < 2:
        raise ValueError(f"the {who} are all in one group, but {need}")


def group_codes(group: Any, num_nodes: int) -> Tensor:
    """[N] integers. Where they already are, none is read, so a GPU does not wait."""
    codes = group.index if isinstance(group, Groups) else _codes(checks.as_tensor("group", group))
    checks.shaped("group", codes, (num_nodes,))
    return codes


def _codes(values: Tensor) -> Tensor:
    if values.dim() == 2 and values.shape[1] > 1:
        checks.require("group", values, (values == 0) | (values == 1), "a matrix of groups must be one-hot")
        counts = values.sum(1)
        checks.require("group.sum(1)", counts, counts <= 1, "a node can be in only one group")
        return values.byte().argmax(1).where(counts > 0, -1)
    if values.is_floating_point():
        values = values.where(~values.isnan(), -1)
        checks.require("group", values, values.isfinite() & (values == values.round()), "group must hold integers")
    return (values[:, 0] if values.dim() == 2 else values).long()


def _from_codes(codes: Tensor) -> Groups:
    present, index = codes.clamp_min(-1).unique(return_inverse=True)
    known = [code for code in present.tolist() if code >= 0]
    return Groups(index - (len(present) - len(known)), known, known)


def _from_text(values: Any) -> Groups:
    """The columns of a DataFrame give their intersections."""
    import pandas as pd

    table = pd.DataFrame(values).infer_objects()
    if all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        return Groups.of(table.to_numpy(float, na_value=np.nan))
    text = table.astype(str)
    joined = text.iloc[:, 0].str.cat(text.iloc[:, 1:], " & ") if text.shape[1] > 1 else text.iloc[:, 0]
    index, names = pd.factorize(joined.where(table.notna().all(axis=1)), sort=True)
    return Groups(torch.from_numpy(index).long(), list(names), list(names))
