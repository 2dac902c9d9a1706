"""Writing files so that an interruption never leaves half of one, and nothing that was there is lost."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def _locking(folder: Path) -> Iterator[bool]:
    """Says whether it got the lock, which it cannot if another holds it or the file system has none."""
    with ExitStack() as held:
        locked = False
        with suppress(OSError):
            held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
        yield locked


@contextmanager
def _staging_in(folder: Path) -> Iterator[Path]:
    """A temporary folder. Its lock dies with its writer, so the next writer can tell what a killed one left."""
    folder.mkdir(parents=True, exist_ok=True)
    for left in folder.glob(".writing-*"):
        with _locking(left) as abandoned:
            if abandoned:
                shutil.rmtree(left, ignore_errors=True)
    # It gets its name only once it is locked, so that no other writer takes it for abandoned.
    with _locking(new := Path(tempfile.mkdtemp(dir=folder, prefix=".new-"))):
        staging = new.rename(folder / f".writing-{new.name[5:]}")
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a temporary path, which takes the place of `path` once it has been written."""
    target = Path(path)
    with _staging_in(target.parent) as staging:
        yield (staged := staging / target.name)
        with staged.open("rb") as file:
            os.fsync(file.fileno())
        staged.replace(target)


def check_writable(folder: Path) -> None:
    """So that a long run does not fail only when it has finished."""
    with _staging_in(folder):
        pass


@contextmanager
def results_in(folder: Path, outdated: Collection[str] = ()) -> Iterator[Path]:
    """Gives a folder whose files then move to `folder`. Those that they replace, or outdate, go to earlier-N."""
    with _staging_in(folder) as staging:
        yield staging
        names = {*outdated, *(path.name for path in staging.iterdir())}
        if earlier := [folder / name for name in names if (folder / name).exists()]:
            archive = next(path for number in count(1) if not (path := folder / f"earlier-{number}").exists())
            archive.mkdir()
            for path in earlier:
                path.rename(archive / path.name)
        for path in staging.iterdir():
            path.rename(folder / path.name)
