"""Options that several commands share, and the wrapper that makes a function a command."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from bugspy.cli.console import note, reporting
from bugspy.errors import BugsError

if TYPE_CHECKING:
    from bugspy.model import Model

_NODE = re.compile(r'(?:[^\s,\[]|\s*\[(?:"[^"]*"|[^\]])*\]?)+')


def option(*names: str, metavar: str | None = None, help: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **settings)


Inits = Annotated[
    list[Path] | None,
    option("--inits", "-i", metavar="FILE", help="Initial values; repeat for each chain. Optional."),
]
Chains = Annotated[int, option("--chains", metavar="N", min=1, help="The number of chains.")]
Seed = Annotated[int | None, option("--seed", metavar="N", min=0, help="Makes the draws repeatable.")]
Cores = Annotated[
    int | None, option("--cores", metavar="N", min=1, help="Threads to use. The draws do not depend on it.")
]
Quiet = Annotated[bool, option("--quiet", "-q", help="No progress or notes. Warnings are still shown.")]
AllRows = Annotated[bool, option("--all", help="Print every row of a long table.")]
Nodes = Annotated[
    list[str] | None,
    option("--nodes", "-n", metavar="NODES", help="Only these, such as alpha,b[1:3]. May be repeated."),
]


@dataclass(frozen=True)
class ModelOptions:
    """The model, its data and how to read them. A command takes one parameter of this type."""

    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="The model's file, which may also hold data and inits.")
    ]
    data: Annotated[
        list[Path] | None,
        option(
            "--data",
            "-d",
            metavar="FILE",
            help="JSON, CSV, a WinBUGS list or table, an R dump, .rds, .RData or .npz. May be repeated.",
        ),
    ] = None
    settings: Annotated[
        list[str] | None,
        option("--set", metavar="NAME=VALUE", help="A value for the data, such as N=5. May be repeated."),
    ] = None
    levels: Annotated[
        list[str] | None,
        option("--levels", metavar="NAME=A,B", help="The order in which a text column is coded 1, 2, ..."),
    ] = None
    dialect: Annotated[
        Literal["jags", "winbugs"] | None,
        option("--dialect", case_sensitive=False, help="By default it is told from the model and the data."),
    ] = None
    array_order: Annotated[
        Literal["row", "column"] | None,
        option("--array-order", help="How structure(...) fills arrays. By default the format decides."),
    ] = None
    model_number: Annotated[
        int | None, option("--model-number", metavar="N", help="Which model, if the file holds several.")
    ] = None
    data_number: Annotated[
        int | None, option("--data-number", metavar="N", help="Which data set, if the file holds several.")
    ] = None

    @property
    def files(self) -> list[Path]:
        return [self.model, *(self.data or [])]

    def sources(self) -> list[Any]:
        """The `data` argument of `Model`."""
        from bugspy.data import parse_settings

        return [*(self.data or []), *([parse_settings(self.settings)] if self.settings else [])]

    def keywords(self) -> dict[str, Any]:
        """The keyword arguments of `Model`."""
        from bugspy.data import parse_levels

        return {
            "dialect": self.dialect,
            "levels": parse_levels(self.levels or []),
            "array_order": self.array_order,
            "model_number": self.model_number,
            "data_number": self.data_number,
        }

    def read(self, *, quiet: bool = False, for_sampling: bool = True, seed: int | None = 0) -> "Model":
        """The checked model. Unless `quiet`, say how the files were read."""
        from bugspy.model import Model

        model = Model(self.model, self.sources(), for_sampling=for_sampling, data_seed=seed, **self.keywords())
        if not quiet:
            note_reading(model)
        return model

    def initial_values(self, files: list[Path] | None, chains: int) -> Any:
        """The `inits` argument of `Sampler`; None leaves any in the model's own file to be used."""
        from bugspy.data import gather_inits

        return gather_inits(files, chains, array_order=self.array_order) if files else None


def note_reading(model: "Model") -> None:
    """Say how the files were read. The first note is on the dialect, which changes nothing if it is open."""
    for text in model.notes[1:] if model.dialect is None else model.notes:
        note(text)


def split_nodes(texts: list[str] | None) -> list[str] | None:
    """The nodes in options such as `alpha,b[1,2]`; None if there are none."""
    return [node for text in texts or [] for node in _NODE.findall(text)] or None


def parse_updates(options: list[str]) -> str | dict[str, str] | None:
    """The `updates` argument of `fit`, from `gibbs` or from `a=slice,b=metropolis`."""
    items = [item.strip() for text in options for item in text.split(",") if item.strip()]
    if all("=" in item for item in items):
        return {name.strip(): kind.strip() for name, _, kind in (i.partition("=") for i in items)} or None
    if len(items) > 1:
        raise BugsError(
            "--updates takes one choice for the whole model, or a choice for each of some variables.",
            remedy="Write --updates gibbs, or --updates alpha=slice,beta=metropolis.",
        )
    return items[0]


def command(function: Callable[..., None]) -> Callable[..., None]:
    """The function as typer should see it: errors reported, and each dataclass spread into options."""
    parameters = [inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(function)
    def wrapper(context: typer.Context, **values: Any) -> None:
        if context.args:  # most often a data file without its option
            remedy = f" If it is data, write --data {context.args[0]}" if "data" in values else ""
            context.fail(f"{context.args[0]} belongs to no option.{remedy}")
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
        with reporting():
            function(**values)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
