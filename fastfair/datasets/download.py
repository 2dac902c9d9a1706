import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

#: Seconds that a server may stay silent.
TIMEOUT = 30


class DataError(OSError):
    """A data set's files are missing, could not be downloaded, or are not the published ones."""


@dataclass(frozen=True)
class Download:
    """A file under the data root. With `folder`, it is that folder of a zip archive."""

    path: str
    url: str
    sha256: str | None = None
    folder: str | None = None

    def advice(self, root: Path) -> str:
        what = f"the {self.folder!r} folder of {self.url}" if self.folder else self.url
        return f"put {what} at {root / self.path}"


def download(source: Download, root: Path) -> None:
    """Fetches a source, which appears under the root whole or not at all."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    target = root / source.path
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".download-") as staging:
            downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT)
            fetched = Path(pooch.retrieve(source.url, source.sha256, target.name, staging, downloader=downloader))
            if source.folder:
                shutil.unpack_archive(fetched, Path(staging, "unpacked"), "zip")
                fetched = Path(staging, "unpacked", source.folder)
            fetched.rename(target)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise DataError(f"could not download {source.path}: {error}\nTo go on, {source.advice(root)}") from error


def remove(source: Download, root: Path) -> None:
    if source.folder:
        shutil.rmtree(root / source.path)
    else:
        (root / source.path).unlink()
