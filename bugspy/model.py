"""`Model`: a model and its data, read and checked."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bugspy.analysis.recipe import GraphRecipe
from bugspy.data import gather, read_document
from bugspy.errors import BugsError, BugsWarning, Source, whole_number
from bugspy.graph import Graph, build
from bugspy.graph.blanket import Dependencies
from bugspy.graph.conditional import FullConditional

if TYPE_CHECKING:
    from bugspy.results.picture import Picture


def fresh_seed() -> int:
    return int(np.random.SeedSequence().generate_state(1)[0])


class Model:
    """A model with its data. Any fault that shows without sampling raises `BugsError`.

    `model` is a path or model text. `data` is a mapping, a DataFrame, a path or a list of these. `dialect` is
    "jags" or "winbugs", and is worked out if not given. The data variables named in `inputs` can be replaced
    without compiling again. `data_seed` fixes the draws of a data block; with None they differ each time.
    A model that is not `for_sampling`, but only drawn or simulated from, may have flat priors with no data below.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Source,
        data: Any = None,
        *,
        dialect: str | None = None,
        levels: Mapping[str, Any] | None = None,
        array_order: str | None = None,
        model_number: int | None = None,
        data_number: int | None = None,
        inputs: Iterable[str] = (),
        data_seed: int | None = 0,
        for_sampling: bool = True,
    ) -> None:
        self.document = read_document(
            model, data, model_number=model_number, data_number=data_number, array_order=array_order
        )
        self.dataset = gather(self.document.data, levels=levels, array_order=array_order)
        names = [inputs] if isinstance(inputs, str) else inputs
        # A run with no seed of its own takes this one, so that one number repeats both the data and the draws.
        self.fresh_seed = fresh_seed() if data_seed is None else None
        data_seed = whole_number("seed", self.fresh_seed if data_seed is None else data_seed, 0, 2**64)
        self.graph: Graph = build(
            self.document.program, self.dataset, dialect, inputs=names, seed=data_seed, for_sampling=for_sampling
        )
        self.recipe = GraphRecipe.of(self.document.program, self.dataset, dialect, data_seed)
        # With the text and the dataset, these make the same model again.
        self.options: dict[str, Any] = {
            "dialect": dialect,
            "inputs": list(self.graph.inputs),
            "data_seed": int(data_seed),
        }
        given = [model, *(data if isinstance(data, list | tuple) else [data])]
        paths = [os.path.expanduser(x) for x in given if isinstance(x, str | os.PathLike)]
        self.files = [Path(path).absolute() for path in paths if os.path.isfile(path)]  # that were read
        for problem in self.graph.warnings:
            warnings.warn(str(problem), BugsWarning, stacklevel=2)

    @property
    def text(self) -> str:
        return self.document.program.source.text

    @property
    def dialect(self) -> str | None:
        """Either "jags" or "winbugs", or None if nothing settles it."""
        return self.graph.dialect

    @property
    def notes(self) -> tuple[str, ...]:
        """How the model and the data were read, starting with the dialect and the reason for it."""
        name = {"jags": "JAGS", "winbugs": "WinBUGS", None: "left open"}[self.dialect]
        dialect = f"The dialect is {name}, because {self.graph.dialect_reason}."
        return (dialect, *self.document.notes, *self.graph.notes)

    def __repr__(self) -> str:
        given = self.graph.given()
        cells = [nodes.cells for nodes in self.graph.stochastic if not nodes.hidden]
        observed = sum(int(given[part].sum()) for part in cells)
        unknown = sum(part.size for part in cells) - observed
        return f"<Model with {unknown:,} unobserved and {observed:,} observed values>"

    def _repr_html_(self) -> str:
        from bugspy.results.report import model_fragment

        return model_fragment(repr(self).strip("<>"), self.text, self.graph)

    def draw(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        moral: bool = False,
        constants: bool | None = None,
        deterministic: bool = True,
        elements: bool | None = None,
    ) -> "Picture":
        """The graph with its plates, or the moral graph. `path` may end in .svg, .png, .pdf or .dot.

        By default only a small model shows its `constants`, or has its moral graph drawn by `elements`.
        """
        from bugspy.analysis import diagram
        from bugspy.results.picture import picture_of

        picture = picture_of(
            diagram.moral(self.graph, elements=elements)
            if moral
            else diagram.directed(self.graph, constants=constants, deterministic=deterministic)
        )
        if path is not None:
            picture.save(path)
        return picture

    def parents(self, node: str) -> list[str]:
        """The stochastic elements, observed or not, on which `node` depends directly or through `<-` nodes.

        `node` is a variable, an element or a slice, such as "b", "b[2]" or "b[1:2,]".
        """
        return self._related(self._dependencies.parents, node)

    def children(self, node: str) -> list[str]:
        """The stochastic elements whose distributions depend on `node`, directly or through `<-` nodes."""
        return self._related(self._dependencies.children, node)

    def markov_blanket(self, node: str) -> list[str]:
        """The parents and children of `node` and the children's other parents, but none beyond a `cut`."""
        return self._related(self._dependencies.blanket, node)

    def moral_graph(self) -> dict[str, list[str]]:
        """The neighbours of each stochastic element, once the parents of each node are joined."""
        return self._dependencies.moral_graph()

    def full_conditional(self, node: str) -> FullConditional:
        """The density of `node` given all others. Print it for the formula, or call it for its log."""
        return FullConditional(self.graph, node)

    @cached_property
    def _dependencies(self) -> Dependencies:
        return Dependencies(self.graph)

    def _related(self, relation: Callable[[np.ndarray], np.ndarray], node: str) -> list[str]:
        variable, flat = self.graph.resolve(node)
        marked = self._dependencies.mask(variable.cells.ravel()[flat])
        return list(self._dependencies.names(relation(marked)).values())


def as_model(model: Any, data: Any, seed: int | None = 0, **options: Any) -> Model:
    """A `Model` as it is, or one made from the arguments. `seed` is that of its data block."""
    if not isinstance(model, Model):
        return Model(model, data, data_seed=seed, **options)
    if given := [name for name, value in {"data": data, **options}.items() if value is not None]:
        raise BugsError(f"A Model is already built, so {given[0]} must be given to Model(...) instead.")
    return model
