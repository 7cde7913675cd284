"""Writing files so that a crash never leaves half of one, and nothing of the user's is replaced."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from samewise.errors import SamewiseError, Unwritable

type PathLike = str | os.PathLike[str]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """The system's own error names no file when a disk fills up."""
    try:
        yield
    except OSError as error:
        fix = (
            "free some space"
            if error.errno in (errno.ENOSPC, errno.EDQUOT)
            else "make it writable or use another place"
        )
        raise Unwritable(f"{path} could not be written ({error.strerror or error}); {fix}.") from None


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary name to write to, which then becomes `path` in one step.

    A `durable` file reaches the disk before the rename, so it also survives a power cut.
    """
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]  # the name itself may be as long as names can be
    temporary = path.with_name(f".{digest}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            if durable:
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write(path: Path, content: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as temporary:
        temporary.write_bytes(content)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_vacant(path: Path) -> bool:
    """Whether `path` is missing, or a folder with nothing but hidden files."""
    return not path.exists() or (path.is_dir() and all(entry.name.startswith(".") for entry in path.iterdir()))


def require_vacant(*paths: Path) -> None:
    for path in paths:
        if not is_vacant(path):
            raise SamewiseError(f"{path} already exists and would be overwritten; choose another output folder.")


def require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise SamewiseError(f"{path} already exists and would be overwritten; give the name of a new file.")


def require_outside(data: Path, out: Path) -> None:
    if out.resolve().is_relative_to(data.resolve()):
        raise SamewiseError(f"{out} is inside {data}, where its pictures would count as data; choose a folder outside.")
