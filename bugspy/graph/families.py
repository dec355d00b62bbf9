"""Families of alike statements, each of which can be joined into one plate, as if a loop had been written.

Programs that write models spell out thousands of statements, and each plate costs its own analysis and code.
"""

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bugspy.algebra.joining import form_of, is_shared, joined
from bugspy.algebra.plates import Apply, Assign
from bugspy.algebra.tensor import Tensor
from bugspy.graph.graph import Nodes
from bugspy.graph.scope import Origin

MANY_PLATES = 150  # a model with fewer is left as written
_SHORT, _FEWEST = 8, 4  # instances of a short plate, and the fewest short plates worth joining
_FEWEST_LONG = 32  # more than a person would write, so that a long loop otherwise keeps its own plate


@dataclass(frozen=True, eq=False)
class _Several(Origin):
    """The first of the statements that were joined."""

    variables: dict[int, str]  # of each node, by its first cell; empty if all belong to one

    def text(self, cell: int | None = None) -> str:
        return f"{super().text()}, or a later statement like it,"


def variables_of(nodes: Nodes) -> np.ndarray | None:
    """The name of each instance's variable, if they were joined from several variables."""
    if not isinstance(nodes.origin, _Several) or not nodes.origin.variables:
        return None
    return np.array([nodes.origin.variables[cell] for cell in nodes.writes()[:, 0].tolist()])


def joined_plates(plates: Sequence[Assign | Apply]) -> list[Assign | Apply]:
    """Plates with the same effect, in no particular order."""
    return [_join_plates(family) for family in _families(plates, _kind_of_plate)]


def joined_nodes(stochastic: Sequence[Nodes], apart: Container[str] = ()) -> dict[Nodes, list[Nodes]]:
    """Each family as one plate, with its members. The variables named in `apart` join none."""
    families = _families(stochastic, lambda nodes: None if nodes.origin.name in apart else _kind_of_nodes(nodes))
    return {_join_nodes(family): family for family in families}


def _families(plates: Sequence[Any], kind: Callable[[Any], Hashable]) -> Iterator[list[Any]]:
    """The plates in groups to be joined. One of kind None stays alone."""
    kinds: dict[Hashable, list[Any]] = {}
    for plate in plates:
        kinds.setdefault(kind(plate) or plate, []).append(plate)
    for alike in kinds.values():
        family = alike if len(alike) >= _FEWEST_LONG else [plate for plate in alike if plate.size <= _SHORT]
        members = set(family) if len(family) >= _FEWEST else set()
        if members:
            yield family
        yield from ([plate] for plate in alike if plate not in members)


def _kind_of_plate(plate: Assign | Apply) -> Hashable:
    if isinstance(plate, Apply):
        return id(plate.routine), plate.inputs.shape[1], plate.outputs.shape[1]
    return None if plate.apart or plate.value.random else form_of([plate.value])


def _join_plates(family: list[Any]) -> Assign | Apply:
    first = family[0]
    if len(family) == 1:
        return first
    if isinstance(first, Apply):
        inputs, outputs = [plate.inputs for plate in family], [plate.outputs for plate in family]
        return replace(first, inputs=np.concatenate(inputs), outputs=np.concatenate(outputs))
    (value,) = joined([plate.exprs for plate in family], [plate.size for plate in family])
    return replace(first, cells=np.concatenate([plate.cells for plate in family]), value=value)


def _kind_of_nodes(nodes: Nodes) -> Hashable:
    if nodes.hidden:
        return None
    limits = tuple(limit is None for limit in (*nodes.law.truncation, *nodes.censoring))
    forms = tuple((tensor.shape[1:], form_of([tensor.expr])) for tensor in nodes.tensors())
    return nodes.law.distribution, nodes.cells.shape[1:], nodes.observed, nodes.in_deviance, limits, forms


def _join_nodes(family: list[Nodes]) -> Nodes:
    first, sizes = family[0], [nodes.size for nodes in family]
    if len(family) == 1:
        return first
    columns = zip(*(nodes.tensors() for nodes in family), strict=True)

    def join(like: Tensor) -> Tensor:  # called in the order of `Nodes.tensors`
        rank = len(like.shape)
        (expr,) = joined([[tensor.expr] for tensor in next(columns)], sizes, rank)
        return Tensor(expr, (1 if is_shared(expr, rank) else sum(sizes), *like.shape[1:]), like.space)

    variables = {}
    if len({nodes.origin.name for nodes in family}) > 1:
        variables = {cell: nodes.origin.name for nodes in family for cell in nodes.writes()[:, 0].tolist()}
    origin = _Several(**vars(first.origin), variables=variables)
    return replace(first.map(join), cells=np.concatenate([nodes.cells for nodes in family]), origin=origin)
