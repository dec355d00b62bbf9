"""The files of a checkpoint, and its draws as a `Fit`. Reading them needs no model and compiles nothing.

A checkpoint is a folder. `run.npz` says what was asked for, and never changes. `draws.f64` only grows: it holds
little-endian doubles as (draw, chain, column). `state.npz` is replaced whole, and says how many of those
draws count. Each archive has plain arrays, one of which is the bytes of a JSON header.
"""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from bugspy.errors import BugsError
from bugspy.results.files import check_version, replacing
from bugspy.results.fit import Fit
from bugspy.results.trace import Trace

FORMAT_VERSION = 1
RUN, STATE, DRAWS = "run.npz", "state.npz", "draws.f64"
SUFFIX = ".checkpoint"
DOUBLE = np.dtype("<f8")
_HEADER = "header"
_READ_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class Columns:
    """Adjacent columns of the stored draws, and the field of a `Fit` that they go to (or "" for none)."""

    group: str
    name: str
    shape: tuple[int, ...] = ()
    elements: np.ndarray = field(default_factory=lambda: np.zeros(1, int))


def spread(layout: Sequence[Columns], draws: np.ndarray) -> dict[str, Any]:
    """The fields of a `Fit` that hold draws, as views of a (chain, draw, column) array."""
    groups: dict[str, Any] = {"traces": {}, "sample_stats": {}}
    first = 0
    for part in layout:
        if part.group == "sample_stats":
            values = draws[:, :, first]
            groups[part.group][part.name] = values > 0 if part.name == "diverging" else values
        elif part.group:
            values = draws[:, :, first : first + len(part.elements)]
            groups.setdefault(part.group, {})[part.name] = Trace(part.name, part.shape, part.elements, values)
        first += len(part.elements)
    return groups


def map_draws(file: BinaryIO | Path, chains: int, count: int, width: int) -> np.ndarray:
    """A file of draws as a read-only (chain, draw, column) array that takes no memory of its own."""
    if not count * width:
        return np.empty((chains, count, width))
    return np.asarray(np.memmap(file, DOUBLE, "r", shape=(count, chains, width))).transpose(1, 0, 2)


def write_archive(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **header})
    with replacing(path) as file:
        np.savez(file, **{_HEADER: np.frombuffer(text.encode(), np.uint8), **arrays})


def read_archive(path: Path, *, arrays: bool = True) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(archive[_HEADER].tobytes())
            check_version(path.parent, header["format_version"], FORMAT_VERSION)
            return header, {name: archive[name] for name in archive if arrays}
    except (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise BugsError(f"Cannot read {path}: it is damaged or incomplete.", details=[str(error)]) from error


def pack_layout(layout: Sequence[Columns]) -> tuple[list[Any], np.ndarray]:
    """A part for the header, and an array."""
    elements = np.concatenate([np.zeros(0, int), *(part.elements for part in layout)])
    return [(part.group, part.name, part.shape, len(part.elements)) for part in layout], elements


def unpack_layout(parts: list[Any], elements: np.ndarray) -> list[Columns]:
    split = np.split(elements, np.cumsum([part[3] for part in parts], dtype=int))
    return [Columns(group, name, tuple(shape), own) for (group, name, shape, _), own in zip(parts, split, strict=False)]


def check_draws(folder: Path, state: Mapping[str, Any], width: int) -> None:
    """Refuse a file of draws that is not the one that the state was saved with."""
    left, crc = state["chains"] * state["draws"] * width * DOUBLE.itemsize, 0
    try:
        with (folder / DRAWS).open("rb") as file:
            while left and (data := file.read(min(left, _READ_BYTES))):
                left, crc = left - len(data), zlib.crc32(data, crc)
    except OSError as error:
        raise BugsError(f"Cannot read {folder / DRAWS}: {error.strerror}.") from error
    if left or crc != state["crc"]:
        raise BugsError(f"Cannot read {folder / DRAWS}: it is damaged or incomplete.")


def read_checkpoint(folder: Path) -> Fit:
    """The draws saved so far, even while the run goes on."""
    if not (folder / STATE).exists():
        raise BugsError(f"{folder} holds no draws yet.", remedy="Resume the run, or wait for it.")
    run, _ = read_archive(folder / RUN, arrays=False)
    state, arrays = read_archive(folder / STATE)
    check_draws(folder, state, width := len(arrays["elements"]))
    draws = map_draws(folder / DRAWS, state["chains"], state["draws"], width)
    return Fit(
        **spread(unpack_layout(state["layout"], arrays["elements"]), draws),
        start=state["start"],
        thin=run["settings"]["thin"],
        seed=run["seed"],
        model_text=run["model"]["text"],
        sorted_names=tuple(state["sorted_names"]),
        notes=() if state["finished"] else ("These are the draws of an unfinished run.",),
    )
