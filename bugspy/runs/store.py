"""The draws of a run: in memory while they are few enough, and otherwise in a file."""

import contextlib
import os
import shutil
import tempfile
import threading
import weakref
import zlib
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from bugspy.errors import BugsError
from bugspy.results.checkpoint_files import DOUBLE, map_draws

MOST_IN_MEMORY = 2**30  # bytes
_SLAB_BYTES = 2**25  # written at a time
_WORTH_A_THREAD = 2**22  # bytes


def check_room(chains: int, draws: int, width: int, folder: Path | None = None, written: int = 0) -> None:
    """Refuse draws that would fit neither in memory nor on the disk."""
    size = DOUBLE.itemsize * chains * width * draws
    if size <= MOST_IN_MEMORY:
        return
    where = folder or Path(tempfile.gettempdir())
    if size * (1 - written / draws) > (free := shutil.disk_usage(where).free):
        raise BugsError(
            f"{chains} chains of {draws:,} draws of {width:,} nodes would take {size / 2**30:,.1f} GB, "
            f"and {where} has {free / 2**30:,.1f} GB free.",
            remedy="Monitor fewer nodes, keep only their running moments, or store fewer draws with a larger thin.",
        )


class DrawStore:
    """Grows at its end only, so arrays that it has given out stay as they are.

    `path` names the file to use. Without it, one that is needed is temporary.
    """

    def __init__(self, chains: int, width: int, path: Path | None = None, count: int = 0, crc: int = 0) -> None:
        self.chains, self.width, self.path = chains, width, path
        self.count = self._written = count
        self.crc = crc  # of what is in the file
        self._array: np.ndarray | None = None
        self._file: BinaryIO | None = None
        self._writer: threading.Thread | None = None
        self._draw_bytes = DOUBLE.itemsize * chains * width
        self.slab = max(1, _SLAB_BYTES // max(1, self._draw_bytes))  # draws

    def values(self) -> np.ndarray:
        """The draws so far, as (chain, draw, column)."""
        if self._array is not None:
            return self._array[:, : self.count]
        if not self.count:
            return np.empty((self.chains, 0, self.width))
        return map_draws(self._open(), self.chains, self.count, self.width)

    def reserve(self, total: int) -> None:
        """Get ready to hold `total` draws."""
        self._wait()
        if self._array is not None and total <= self._array.shape[1]:
            return
        if total * self._draw_bytes > MOST_IN_MEMORY:
            check_room(self.chains, total, self.width, self.path and self.path.parent, self._written)
            self.flush()
            self._array = None
            return
        room = max(total, min(2 * self.count, MOST_IN_MEMORY // max(1, self._draw_bytes)))
        array = np.empty((self.chains, room, self.width))
        array[:, : self.count] = self.values()
        self._array = array

    def blank(self, most: int) -> np.ndarray:
        """A place for up to `most` further draws, to fill and pass to `keep`."""
        if self._array is None:
            return np.empty((self.chains, min(most, self.slab), self.width))
        return self._array[:, self.count : self.count + most]

    def keep(self, draws: np.ndarray) -> None:
        if self._array is None:
            self._write(draws)
        self.count += draws.shape[1]

    def flush(self) -> None:
        """Bring the file up to date, and see that it is on the disk."""
        self._wait()
        self._catch_up()

    def flush_ahead(self) -> None:
        """Do most of the work of the next `flush` in the background, and leave it to report any failure."""

        def write() -> None:
            with contextlib.suppress(OSError):
                while self._written < self.count:  # draws that came while it waited for the disk start no other writer
                    self._catch_up()

        busy = self._writer is not None and self._writer.is_alive()
        if not busy and (self.count - self._written) * self._draw_bytes >= _WORTH_A_THREAD:
            self._writer = threading.Thread(target=write)
            self._writer.start()

    def _wait(self) -> None:
        if self._writer is not None:
            self._writer.join()

    def _catch_up(self) -> None:
        while self._written < self.count:
            self._write(self.values()[:, self._written : self._written + self.slab])
        os.fsync(self._open().fileno())

    def _write(self, draws: np.ndarray) -> None:
        # Not through a memory map, where a full disk would kill the process.
        data = np.ascontiguousarray(draws.transpose(1, 0, 2), DOUBLE).ravel().view(np.uint8)
        file, rest = self._open(), data.data
        file.seek(self._written * self._draw_bytes)
        while rest:
            rest = rest[file.write(rest) :]
        self._written, self.crc = self._written + draws.shape[1], zlib.crc32(data.data, self.crc)

    def _open(self) -> BinaryIO:
        if self._file is None:
            if self.path is None:
                # On Windows it is a wrapper with the same methods.
                self._file = cast("BinaryIO", tempfile.TemporaryFile(buffering=0, prefix="bugspy-"))  # noqa: SIM115
            else:
                self._file = self.path.open("r+b" if self.path.exists() else "w+b", buffering=0)
            weakref.finalize(self, self._file.close)
        return self._file
