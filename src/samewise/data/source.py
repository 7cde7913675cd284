"""The files of a folder or a zip, behind one interface."""

import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO, Self

from samewise.errors import SamewiseError

LITTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}
LITTER |= {"$recycle.bin", "system volume information", "lost+found"}  # at the root of a drive
ALWAYS_UNPACKED, MOST_EXPANSION = 2**32, 100
METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD


@dataclass(frozen=True, order=True, slots=True)
class Entry:
    name: str  # relative to the source, with forward slashes
    bytes: int
    stamp: int  # changes when the content does


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in LITTER


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise SamewiseError(f"{path} does not exist; give a folder or a zip with one folder of images per domain.")
        try:
            self.archive = None if path.is_dir() else zipfile.ZipFile(path, metadata_encoding="utf-8")
        except zipfile.BadZipFile:
            raise SamewiseError(
                f"{path} is not a folder or a complete zip; give one that has a folder of images per domain."
            ) from None
        except UnicodeDecodeError:
            raise SamewiseError(f"The names in {path} are not UTF-8; unzip it and give the folder.") from None
        members = self.archive.infolist() if self.archive else []
        _require_readable(path, members)
        # Some Windows tools write backslashes, and some others start every name with "./".
        self.members = {
            "/".join(part for part in PureWindowsPath(member.filename).parts if part != "\\"): member
            for member in members
            if not member.filename.endswith(("/", "\\"))
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.archive:
            self.archive.close()

    def entries(self) -> list[Entry]:
        """Every file but hidden ones and system litter, in order of name."""
        if not self.archive:
            return sorted(_walk(self.path, "", frozenset()))
        return sorted(
            Entry(name, member.file_size, member.CRC)
            for name, member in self.members.items()
            if not any(map(is_litter, name.split("/")))
        )

    def open(self, entry: Entry) -> IO[bytes]:
        return self.archive.open(self.members[entry.name]) if self.archive else (self.path / entry.name).open("rb")


def _require_readable(path: Path, members: list[zipfile.ZipInfo]) -> None:
    unpacked = sum(member.file_size for member in members)
    if unpacked > max(ALWAYS_UNPACKED, MOST_EXPANSION * path.stat().st_size):
        raise SamewiseError(
            f"{path} would unpack to {unpacked / 2**30:,.1f} GiB, past the limit of {ALWAYS_UNPACKED // 2**30} GiB or "
            f"{MOST_EXPANSION} times its own size; if you trust it, unzip it and give the folder."
        )
    if any(member.flag_bits & 1 for member in members):
        raise SamewiseError(f"{path} needs a password; unzip it and give the folder.")
    if any(member.compress_type not in METHODS for member in members):
        raise SamewiseError(f"{path} is compressed by a method that Python lacks; unzip it and give the folder.")


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[Entry]:
    """Follows links, except back into a folder that it is already inside."""
    if (real := folder.resolve()) in ancestors:
        return
    for child in os.scandir(folder):
        if is_litter(child.name):
            continue
        if child.is_dir():
            yield from _walk(Path(child), f"{prefix}{child.name}/", ancestors | {real})
        else:
            # The change time also moves when a tool rewrites a file and restores its modification time.
            status = child.stat(follow_symlinks=child.is_file())
            yield Entry(prefix + child.name, status.st_size * child.is_file(), status.st_mtime_ns + status.st_ctime_ns)
