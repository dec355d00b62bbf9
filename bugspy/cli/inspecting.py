"""`explain`, `graph` and `simulate`: commands that show a model without fitting it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from bugspy.cli.console import note, show
from bugspy.cli.options import Chains, Cores, Inits, ModelOptions, Quiet, Seed, option, parse_updates, split_nodes
from bugspy.cli.outputs import check_output
from bugspy.errors import BugsError


def explain(
    given: ModelOptions,
    nodes: Annotated[
        list[str] | None,
        option("--node", "-n", metavar="NODE", help="Explain this node, such as tau or b[2]. May be repeated."),
    ] = None,
    inits: Inits = None,
    chains: Chains = 4,
    warmup: Annotated[int | None, option("--warmup", metavar="N", min=0, help="As for run.")] = None,
    seed: Seed = None,
    cores: Cores = None,
    updates: Annotated[list[str] | None, option("--updates", metavar="CHOICE", help="As for run.")] = None,
    quiet: Quiet = False,
) -> None:
    """Show how a model is sampled, and why.

    Runs the warm-up, and lists each block of nodes with its update. With --node, shows that node's Markov
    blanket and full conditional instead.
    """
    choice, model = parse_updates(updates or []), given.read(quiet=quiet, seed=seed)

    from bugspy import explanation

    if names := split_nodes(nodes):
        show("\n\n\n".join(str(explanation.explain_node(model, name)) for name in names))
        return
    starts, progress = given.initial_values(inits, chains), False if quiet else None
    plan = explanation.explain(
        model, inits=starts, chains=chains, warmup=warmup, seed=seed, cores=cores, updates=choice, progress=progress
    )
    show(str(plan))


def graph(
    given: ModelOptions,
    out: Annotated[
        Path | None,
        option("--out", "-o", metavar="FILE", help="A .svg, .png, .pdf or .dot file. By default DOT is printed."),
    ] = None,
    moral: Annotated[bool, option("--moral", help="The moral graph, with its added edges.")] = False,
    constants: Annotated[
        bool | None, option("--constants/--no-constants", help="By default they are drawn in a small model.")
    ] = None,
    deterministic: Annotated[
        bool, option("--deterministic/--no-deterministic", help="Whether to draw <- nodes.")
    ] = True,
    elements: Annotated[
        bool | None,
        option("--elements/--plates", help="For the moral graph. By default a small model is drawn by elements."),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Draw a model's graph.

    Pictures need Graphviz, and DOT needs nothing.
    """
    check_output(out, "--out", (".svg", ".png", ".dot", ".gv", ".pdf"), given.files)
    model = given.read(quiet=quiet, for_sampling=False)
    picture = model.draw(out, moral=moral, constants=constants, deterministic=deterministic, elements=elements)
    if out is None:
        show(picture.dot.rstrip())
    elif not quiet:
        note(f"Wrote {out}.")


def simulate(
    given: ModelOptions,
    fix: Annotated[
        list[str] | None,
        option("--fix", metavar="NAME=VALUE", help="A parameter's value, such as b=0,1.5. May be repeated."),
    ] = None,
    parameters: Annotated[
        Path | None, option("--parameters", "-p", metavar="FILE", help="Fixed values, in any format for data.")
    ] = None,
    nodes: Annotated[
        list[str] | None,
        option("--nodes", "-n", metavar="NAMES", help="The variables to simulate. By default the outcomes."),
    ] = None,
    seed: Seed = None,
    out: Annotated[
        Path | None, option("--out", "-o", metavar="FILE", help="A .json file of data. By default it is printed.")
    ] = None,
    truth: Annotated[
        Path | None, option("--truth", metavar="FILE", help="A .json file for the values of the unknowns.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Draw a data set that run can read.

    Parameters that are not fixed are drawn from their priors.
    """
    inputs = [*given.files, *filter(None, [parameters])]
    check_output(out, "--out", (".json",), inputs)
    check_output(truth, "--truth", (".json",), inputs)
    if out and truth and out.resolve() == truth.resolve():
        raise BugsError("--out and --truth name the same file.")
    model = given.read(quiet=quiet, for_sampling=False, seed=seed)

    from bugspy import simulation
    from bugspy.data import gather, parse_settings
    from bugspy.results.files import replacing

    sources = [*filter(None, [parameters]), *([parse_settings(fix)] if fix else [])]
    fixed = gather(sources, array_order=given.array_order)
    data = simulation.simulate(model, parameters=fixed, nodes=split_nodes(nodes), seed=seed)
    if not quiet:
        source = f"with {', '.join(fixed.arrays)} fixed" if fixed.arrays else "from the prior"
        note(f"Simulated {', '.join(data.simulated)} {source}.")
    if out is None:
        show(_as_json(data))
    for path, arrays in ((out, data), (truth, data.truth)):
        if path is not None:
            with replacing(path) as file:
                file.write(f"{_as_json(arrays)}\n".encode())
            if not quiet:
                note(f"Wrote {path}.")


def _as_json(arrays: Mapping[str, Any]) -> str:
    """One line for each variable, with null for a missing value."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if not isinstance(value, float):
            return value
        return None if value != value else int(value) if value.is_integer() and abs(value) < 1e15 else value

    lines = (f"  {json.dumps(name)}: {json.dumps(plain(array.tolist()))}" for name, array in arrays.items())
    return "{\n" + ",\n".join(lines) + "\n}"
