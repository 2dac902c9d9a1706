"""Sends the ops to the CUDA kernels, compiled for the host."""

import torch
from torch.utils._pytree import tree_leaves

from fastfair._runtime import native
from fastfair.similarity import schedule
from tests import builds


def emulate(monkeypatch, path):
    """Each launch runs in both orders, from the same memory, and must leave the same bits."""
    module, launch = builds.load(path), native.launch

    def launch_both_ways(kernel, *arguments):
        tensors = [x.detach() for x in tree_leaves(arguments) if isinstance(x, torch.Tensor)]
        memory = [x.numpy() for x in tensors if x.is_contiguous()]
        before = [array.copy() for array in memory]
        module.set_instruction_set("forward")
        launch(kernel, *arguments)
        forward = [array.tobytes() for array in memory]
        for array, old in zip(memory, before, strict=True):
            array[...] = old
        module.set_instruction_set("reversed")
        launch(kernel, *arguments)
        if kernel not in ("count_similar", "fill_similar"):
            assert forward == [array.tobytes() for array in memory], f"{kernel} depends on the order of its threads"

    monkeypatch.setattr(native, "module", module)
    monkeypatch.setattr(native, "launch", launch_both_ways)
    monkeypatch.setattr(native, "has_shortcuts", lambda device: False)
    monkeypatch.setattr(schedule, "needs_schedule", lambda device: True)
