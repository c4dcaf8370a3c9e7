"""Find and unpack one conda-forge package. Importing this loads rattler, which is slow.

The packages that we want hold self-contained Go programs, so there is nothing to solve or link.
"""

import asyncio
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from rattler import Client, Gateway, RepoDataRecord, Subdir
from rattler.package_streaming import download_to_writer, extract

from leadline.model.errors import LeadlineError
from leadline.model.progress import Progress

CHANNEL = "conda-forge"


def newest(package: str, version: str, index_cache: Path) -> RepoDataRecord:
    """The newest build whose version is `version`, or starts with it."""
    platform = Subdir.current()
    try:
        gateway = Gateway(cache_dir=index_cache)
        found = asyncio.run(gateway.query([CHANNEL], [platform], [package], recursive=False))
    except Exception as error:  # rattler's exceptions share no base class
        raise LeadlineError(f"cannot look up {package} on {CHANNEL}: {_line(error)}") from error
    records = sorted(
        (record for source in found for record in source),
        key=lambda record: (record.version, record.build_number),
    )
    for record in reversed(records):
        if f"{record.version}.".startswith(f"{version}."):
            return record
    available = ", ".join(dict.fromkeys(str(record.version) for record in records)) or "none"
    raise LeadlineError(f"{CHANNEL} has no {package} {version} for {platform}; it has {available}")


def unpack(record: RepoDataRecord, scratch: Path, progress: Progress) -> Path:
    """Download and verify the package, and return the folder in `scratch` that holds its files."""
    title = f"{record.name.normalized} {record.version}"
    archive, files = scratch / record.file_name, scratch / "files"
    try:
        with archive.open("wb") as file:
            writer = _Writer(file, lambda done: progress(f"Downloading {title}", done, record.size))
            asyncio.run(download_to_writer(Client(), record.url, writer))
        if record.sha256 and writer.sha256.digest() != record.sha256:
            raise ValueError("its checksum is not the published one")
        progress(f"Unpacking {title}")
        extract(archive, files)
    except Exception as error:
        raise LeadlineError(f"cannot download {title} from {CHANNEL}: {_line(error)}") from error
    return files


class _Writer:
    def __init__(self, file: BinaryIO, report: Callable[[int], None]) -> None:
        self._file = file
        self._report = report
        self.sha256 = hashlib.sha256()

    def write(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self.sha256.update(chunk)
        self._report(self._file.tell())


def _line(error: Exception) -> str:
    return " ".join(str(error).split())
