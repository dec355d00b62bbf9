"""What the text says about how each variable is used."""

from collections import Counter
from collections.abc import Iterator

from bugspy.data import Dataset, label_axes
from bugspy.errors import Problem, near_names, plain_name
from bugspy.graph.graph import Axis
from bugspy.graph.names import Variable, join
from bugspy.graph.scope import free_names
from bugspy.syntax import Program, show, tree


def in_order_of_appearance(program: Program, variables: dict[str, Variable]) -> dict[str, Variable]:
    """Those on a left side first, as the text has them, and then the other data."""
    names = [relation.target.name for relation, _ in tree.relations(program.model)]
    return {name: variables[name] for name in (*names, *variables) if name in variables}


def sorted_names(program: Program, variables: dict[str, Variable]) -> frozenset[str]:
    nodes = list(tree.walk(*program.model))
    uses = Counter(node.name for node in nodes if isinstance(node, tree.Variable))
    uses.subtract(relation.target.name for relation, _ in tree.relations(program.model))
    sorts = Counter(
        node.arguments[0].name
        for node in nodes
        if isinstance(node, tree.Call) and node.name in ("sort", "ranked") and node.arguments
        if isinstance(node.arguments[0], tree.Variable)
    )
    names = (name for name, count in sorts.items() if uses[name] == count and name in variables)
    return frozenset(name for name in names if variables[name].stochastic)


def axes(program: Program, dataset: Dataset, variables: dict[str, Variable]) -> dict[str, tuple[Axis, ...]]:
    columns = _passed_on(label_axes(program, dataset), program, dataset, variables)

    def axis(variable: Variable, k: int) -> Axis:
        column: str | None = None
        labels: tuple[str, ...] = ()
        if (variable.name, k) in columns:
            column = columns[variable.name, k]
            labels = dataset.labels[column]
        elif len(dims := dataset.dims.get(variable.name, ())) == len(variable.shape):
            column, labels = dims[k], dataset.coords.get(dims[k], ())
        written = [(o.statement.target.subscripts, o.scope) for o in variable.origins]
        counters = (s[k] for s, scope in written if k < len(s) and s[k] and scope.is_counter(s[k]))  # type: ignore[arg-type]
        counter = next((node.name for node in counters if isinstance(node, tree.Variable)), None)
        return Axis(counter, column, labels if len(labels) == variable.shape[k] else ())

    return {name: tuple(axis(v, k) for k in range(len(v.shape))) for name, v in variables.items()}


def _passed_on(
    columns: dict[tuple[str, int], str], program: Program, dataset: Dataset, variables: dict[str, Variable]
) -> dict[tuple[str, int], str]:
    """The labelled axes, and those as long that share a counter with one in a statement, as in `r[k] <- exp(d[k])`."""
    groups: dict[tuple[int, str], list[tuple[str, int]]] = {}
    for relation, loops in tree.relations(program.model) if columns else ():
        counters = {loop.counter for loop in loops}
        for node in tree.walk(relation):
            if isinstance(node, tree.Variable) and node.name in variables:
                for k, subscript in enumerate(node.subscripts[: len(variables[node.name].shape)]):
                    if isinstance(subscript, tree.Variable) and subscript.name in counters:
                        groups.setdefault((id(relation), subscript.name), []).append((node.name, k))
    columns, before = dict(columns), 0
    while len(columns) > before:
        before = len(columns)
        for group in groups.values():
            if len(found := {columns[axis] for axis in group if axis in columns}) == 1:
                column = found.pop()
                alike = (axis for axis in group if variables[axis[0]].shape[axis[1]] == len(dataset.labels[column]))
                columns |= dict.fromkeys(alike, column)
    return columns


def two_readings(colon: tree.AmbiguousColon) -> str:
    return f"JAGS reads {colon.span.text} as {show(colon.jags)} and WinBUGS as {show(colon.winbugs)}"


def _unused(program: Program, dataset: Dataset) -> list[str]:
    used = free_names(*program.model, *program.data, *program.declarations)
    return [name for name in dataset.arrays if name not in used]


def unused_data(program: Program, dataset: Dataset) -> list[str]:
    unused = _unused(program, dataset)
    listed = unused if len(unused) <= 10 else [*unused[:9], f"{len(unused) - 9} more"]
    return [f"The model does not use {join(listed, 'or')} from the data."] if unused else []


def cautions(program: Program, dialect: str | None) -> Iterator[Problem]:
    if dialect == "jags":
        for colon in program.ambiguous_colons:
            yield Problem(
                f"{two_readings(colon)}. The first is used.",
                colon.span,
                (),
                "Add brackets to say which you mean.",
            )


def misspelt_in_data(program: Program, dataset: Dataset, *, loosely: bool) -> Iterator[tuple[tree.Variable, str]]:
    """Unobserved stochastic variables named like unused data: but for case and punctuation, unless `loosely`."""
    unused = _unused(program, dataset)
    alike = {plain_name(name): name for name in unused}
    defined = {*dataset.arrays, *(relation.target.name for relation, _ in tree.relations(program.data))}
    targets = {r.target.name: r.target for r, _ in tree.relations(program.model) if isinstance(r, tree.Stochastic)}
    for name, target in targets.items():
        near = alike.get(plain_name(name)) or (loosely and next(iter(near_names(name, unused)), None))
        if name not in defined and near:
            yield target, near
