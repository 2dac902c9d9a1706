import platform
from importlib import metadata
from typing import Any

import torch

from fastfair import __version__
from fastfair._runtime import native


def installation() -> dict[str, Any]:
    return {
        "fastfair": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "torch_geometric": metadata.version("torch-geometric"),
        "instruction_set": native.module.instruction_set(),
        "instruction_sets": native.module.instruction_sets(),
        "threads": torch.get_num_threads(),
        "cuda_built": "cuda" in native.device_types,
        "cuda_available": native.cuda_available(),
    } | ({"gpu_unused_because": cause} if (cause := native.unused_gpu()) else {})
