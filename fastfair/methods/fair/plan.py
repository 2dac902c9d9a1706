"""From FairClassifier's settings to its constraints."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fastfair.methods.fair import constraints as c
from fastfair.methods.fair.signals import Signals
from fastfair.methods.fair.solver import Solver
from fastfair.metrics.sample import LEAST_NODES
from fastfair.metrics.scores import log_probabilities
from fastfair.nn.parity import group_rates, membership, widest_gap
from fastfair.training.task import Task

#: Left to itself, it aims at this share of the plain model's C of ranks, and gives up no more AUC than this for it.
DEFAULT_SHARE_OF_C, DEFAULT_DROP = 0.4, 0.015
_LOWEST_C = 1e-4


def compared_groups(task: Task) -> Tensor:
    """`Groups.index`, with those that are too small to judge as unknown if two others are not."""
    index = task.groups.index
    large = (index + 1).bincount()[1:] >= LEAST_NODES
    return index.where(large[index] & (index >= 0), -1) if large.sum() > 1 else index


def solve(
    settings: Any, task: Task, solver: Solver, signals: Signals, teacher: Tensor, plain: Tensor
) -> tuple[Tensor, list[str]]:
    """The weights of the signals, and a sentence for each constraint that they miss."""
    chances, before = log_probabilities(teacher).exp(), solver.candidate(plain)
    labels = one_hot(task.validation_labels, task.num_classes).to(chances)
    # Labels of training nodes would flatter the scores that were fitted to them.
    merit = chances.index_copy(0, task.validation, labels)[:, -1 if teacher.dim() == 1 else 0 :]
    constraints: list[c.Constraint] = []
    for name, weights in (("delta_sp", None), ("delta_eo", merit)):
        if (ceiling := getattr(settings, f"max_{name}")) is None or ceiling < 1:
            constraints.append(_gap(name, ceiling, task, weights, before, solver.candidate(teacher)))
    ceiling, drop, has_pairs = settings.max_geary_c, settings.max_auc_drop, task.sim.total_weight() > 0
    if settings.max_gdif is not None and has_pairs and len(before.terms[1]) > 1:
        constraints.append(c.Gdif(f"max_gdif={settings.max_gdif:g}", 0.5, settings.max_gdif))
    if drop is not None:
        floor = c.Floor(f"max_auc_drop={drop:g}", 1000, task.validation, labels)
        floor.floor = float(floor.quality(before)) - drop
        constraints.append(floor)
    elif ceiling is None or ceiling >= 1:
        # What the teacher leads one to expect of all nodes is steadier than a few validation labels.
        guard = c.Floor(None, 30, slice(None), chances, by_accuracy=teacher.dim() == 2)
        # A backbone that is far behind the teacher is no licence to give up all that the teacher gained.
        start = max(
            float(guard.quality(before)),
            float(guard.quality(solver.candidate(teacher))) - (0.04 if teacher.dim() == 1 else 0),
        )
        if any(gap is not None and gap < 1 for gap in (settings.max_delta_sp, settings.max_delta_eo)):
            start = min(start, float(guard.quality(solver.candidate(signals.mixed(solver.solve(constraints, 1)[0])))))
        guard.floor = start - (DEFAULT_DROP if teacher.dim() == 1 else DEFAULT_DROP / 1.5)
        constraints.append(guard)
    if not has_pairs or (ceiling is not None and ceiling >= 1):
        return solver.solve(constraints, 1)
    if ceiling is not None:
        constraints.append(c.GearyC(f"max_geary_c={ceiling:g}", 2, ceiling, c.RANK_ALLOWANCE * ceiling))
    else:
        ceiling = max(DEFAULT_SHARE_OF_C * math.exp(before.log_c_of_ranks), _LOWEST_C)
        aim = ceiling if drop is None else _LOWEST_C
        constraints.append(c.GearyC(None, 0.5, 1 if drop is None else aim, aim))
    return solver.solve([*constraints, c.NoOutliers(None, 2)], ceiling)


def _gap(name: str, ceiling: float | None, task: Task, merit: Tensor | None, *plain: c.Candidate) -> c.Gap:
    member = membership(compared_groups(task), len(task.groups), torch.float64)
    if ceiling is not None:
        return c.Gap(f"max_{name}={ceiling:g}", 50, member, merit, member.new_tensor(ceiling))
    found = [group_rates(each.decisions, member, merit) for each in plain]
    rates, sizes = min(found, key=lambda both: float(widest_gap(*both)))
    variance = (rates * (1 - rates) + 1 / sizes.clamp_min(1)) / sizes.clamp_min(1)
    noise = (variance[:, None] + variance).sqrt()
    # No pair of groups may hide behind the widest gap, which is often a small group's noise.
    ceilings = 0.95 * ((rates[:, None] - rates).abs() + 2 * noise).minimum(widest_gap(rates, sizes))
    ceilings = ceilings.maximum(noise / 4)
    return c.Gap(f"the plain model's {name}", 5, member, merit, ceilings, (ceilings / 19 + noise).to(member))
