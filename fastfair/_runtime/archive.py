"""The file format: safetensors with a format version, a checksum and a JSON description."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from fastfair._runtime.files import PathLike, replacing

FORMAT_VERSION = 2
# A tensor, because safetensors limits its header to 100 MB, which node names can pass.
_DESCRIPTION = "fastfair.description"


def digest(description: Any, tensors: Iterable[Tensor]) -> str:
    hasher = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for tensor in tensors:
        hasher.update(f"{tensor.dtype}{list(tensor.shape)}".encode())
        hasher.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def write(path: PathLike, description: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    copies = {name: x.detach().cpu().clone(memory_format=torch.contiguous_format) for name, x in tensors.items()}
    copies[_DESCRIPTION] = torch.frombuffer(bytearray(json.dumps(description), "ascii"), dtype=torch.uint8)
    checksum = digest(sorted(copies), map(copies.__getitem__, sorted(copies)))
    metadata = {"format": "fastfair", "format_version": str(FORMAT_VERSION), "sha256": checksum}
    with replacing(path) as staged:
        staged.write_bytes(safetensors.torch.save(copies, metadata))


def read(path: PathLike) -> tuple[dict[str, Any], dict[str, Tensor]]:
    # Python's own errors name the file when it is missing, unreadable or a folder.
    Path(path).open("rb").close()
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "fastfair":
                raise ValueError(f"{path} is a safetensors file, but was not saved by fastfair")
            if (version := metadata.get("format_version")) not in ("1", str(FORMAT_VERSION)):
                raise ValueError(
                    f"{path} has format version {version}, but this fastfair reads up to {FORMAT_VERSION}. Upgrade it."
                )
            tensors = {name: file.get_tensor(name).clone() for name in sorted(file.keys())}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated, or is not a fastfair file ({error})") from error
    if digest(metadata.get("description") if version == "1" else list(tensors), tensors.values()) != metadata.get(
        "sha256"
    ):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum")
    text = metadata["description"] if version == "1" else tensors.pop(_DESCRIPTION).numpy().tobytes()
    return json.loads(text) | {"format_version": int(version)}, tensors
