"""Writing files so that an interruption never leaves half of one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a temporary path, which takes the place of `path` once it has been written."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as staging:
        yield Path(staging, target.name)
        with Path(staging, target.name).open("rb") as file:
            os.fsync(file.fileno())
        Path(staging, target.name).replace(target)


def check_writable(folder: Path) -> None:
    """So that a long run does not fail only when it has finished."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def results_in(folder: Path) -> Iterator[Path]:
    """Gives a folder whose files then move to `folder`. Any that they would replace go to earlier-N."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        yield Path(staging)
        earlier = [folder / path.name for path in Path(staging).iterdir() if (folder / path.name).exists()]
        if earlier:
            archive = next(path for number in count(1) if not (path := folder / f"earlier-{number}").exists())
            archive.mkdir()
            for path in earlier:
                path.rename(archive / path.name)
        for path in Path(staging).iterdir():
            path.rename(folder / path.name)
