"""What all stored formats share: a failed write leaves what was there, and a later version is refused."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from bugspy.errors import BugsError

PathLike = str | os.PathLike[str]


def check_version(path: PathLike, found: int, latest: int) -> None:
    if found > latest:
        raise BugsError(
            f"{path} has format version {found}, and this bugspy reads up to {latest}.", remedy="Upgrade bugspy."
        )


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is whole and on disk."""
    given = Path(path).expanduser()
    target = Path(os.path.realpath(given))
    temporary = target.parent / f".bugspy-{secrets.token_hex(6)}.part"
    try:
        if given.exists() and not given.is_file():  # a pipe or a device must not be replaced
            with open(given, "wb") as file:
                yield file
            return
        with open(temporary, "x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        remedy = None if target.parent.is_dir() else f"There is no folder {target.parent}."
        raise BugsError(f"Cannot write {path}: {error.strerror or error}.", remedy=remedy) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
