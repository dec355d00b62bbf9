"""The messages for faults in a model's structure: its names, subscripts, shapes and definitions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bugspy.algebra.expr import NOWHERE
from bugspy.errors import BugsError, Problem, did_you_mean
from bugspy.graph.names import count_of, describe_shape, element_name, join, list_elements, show_value
from bugspy.graph.scope import Scope, Skipped, free_names
from bugspy.graph.trace import values_in
from bugspy.syntax import show, tree

if TYPE_CHECKING:
    from bugspy.graph.expressions import Evaluator

MOST_PROBLEMS = 10
_LONGEST_LINE = 400
_R_WORDS = {
    "pi": "BUGS has no constant pi. Add pi <- 3.141592653589793.",
    "TRUE": "BUGS writes 1 for true.",
    "FALSE": "BUGS writes 0 for false.",
    "Inf": "BUGS has no Inf. Leave a limit blank, as in T(0, ), or use a large number.",
    "NA": "NA belongs in the data, not in the model.",
}


def raise_any(problems: list[Problem]) -> None:
    """Raise the problems in the order of the text, each cause once."""
    causes: dict[str, Problem] = {}
    for problem in sorted(problems, key=lambda problem: problem.span.start if problem.span else -1):
        causes.setdefault(problem.message, problem)
    shown = [
        replace(problem, message=_shortened(problem.message), details=tuple(map(_shortened, problem.details)))
        for problem in list(causes.values())[:MOST_PROBLEMS]
    ]
    if len(causes) > len(shown):
        shown.append(Problem("There are more faults. Correct these first."))
    if shown:
        raise BugsError(shown)


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE // 2]} ... {line[-_LONGEST_LINE // 4 :]}"


def _first(mask: np.ndarray) -> int:
    """The first instance with a marked element."""
    return int(mask.reshape(len(mask), -1).any(axis=1).argmax())


def list_instances(scope: Scope, mask: Any) -> str:
    """The loop values of the marked instances, such as `i = 1:3 and 7` or `[i,j] = [1:3,2]`."""
    listed = list_elements("", np.column_stack([column[mask] for column in scope.counters.values()]) - 1)
    if len(scope.counters) == 1:
        return f"{join(scope.counters)} = {listed.replace('[', '').replace(']', '')}"
    return f"[{','.join(scope.counters)}] = {listed}"


def also_at(scope: Scope, bad: Any) -> tuple[str, ...]:
    """A line that lists the loop values with the same fault, if there are several."""
    mask = bad.reshape(len(bad), -1).any(axis=1)
    return (f"This happens for {list_instances(scope, mask)}.",) if mask.sum() > 1 else ()


def unknown_name(ev: Evaluator, node: tree.Variable, scope: Scope) -> BugsError:
    name = node.name
    remedy = f"Give {name} in the data, or define it with ~ or <-."
    if name in scope.counters:
        return BugsError(f"{name} counts a loop, so it takes no subscripts.", node.span)
    if name in ev.definitions:
        loop = next(loop for _, loops in ev.definitions[name] for loop in loops)
        return BugsError(
            f"{name} is used, but it is defined only in loops that run no times.",
            node.span,
            remedy=f"Check the bounds of {show(loop)} on line {loop.span.line}.",
        )
    if counted := _loop_counted_by(ev, name):
        remedy = f"This is outside the loop that {name} counts, on line {counted.span.line}. Check the braces."
    elif hint := _R_WORDS.get(name) or did_you_mean(name, {*ev.data_names, *ev.variables, *ev.definitions}):
        remedy = hint
    elif len(name) == 1 and not node.subscripts and (loops := ev.place_of(node)[1]):
        remedy += f" The loops here count {join(loop.counter for loop in loops)}."
    elif not ev.data_names:
        remedy += " No data were given."
    return BugsError(f"{name} is neither in the data nor defined in the model.", node.span, remedy=remedy)


def _loop_counted_by(ev: Evaluator, name: str) -> tree.Loop | None:
    loops = (loop for definitions in ev.definitions.values() for _, loops in definitions for loop in loops)
    return next((loop for loop in loops if loop.counter == name), None)


def wrong_rank(node: tree.Variable, shape: tuple[int, ...]) -> BugsError:
    given = len(node.subscripts)
    if not shape:
        remedy = f"Write {node.name} with no brackets."
    elif len(kept := [extent for extent in shape if extent != 1]) == given:
        remedy = f"Give {node.name} as {describe_shape(tuple(kept))}; in R, use drop() or as.vector()."
    else:
        remedy = f"A blank subscript takes a whole dimension: {node.name}[{',' * (len(shape) - 1)}] is all of it."
    return BugsError(
        f"{node.name} is {describe_shape(shape)}, so it takes {count_of(len(shape), 'subscript')}, not {given}.",
        node.span,
        remedy=remedy,
    )


def wrong_shape(node: tree.Expression, role: str, shape: tuple[int, ...], wanted: str) -> BugsError:
    return BugsError(f"{show(node)} is {describe_shape(shape)}, but {role} must be {wanted}.", node.span)


def not_fixed(ev: Evaluator, node: tree.Expression, scope: Scope, role: str) -> Exception:
    behind = ev.names_behind(node, scope)
    if behind & ev.broken:
        return Skipped()
    if inputs := sorted(behind & ev.inputs.keys()):
        return BugsError(
            f"{join(inputs)} cannot be replaced after compiling, because it sets {role}.",
            node.span,
            remedy="Compile the model again for each new value.",
        )
    for reference in tree.walk(node):
        if isinstance(reference, tree.Variable) and not scope.is_counter(reference):
            found = _first_missing(ev, reference)
            if found is not None:
                return BugsError(
                    f"{found} is missing in the data, but {role} must be known before sampling.",
                    reference.span,
                    remedy=f"Give {found} a value.",
                )
    return BugsError(
        f"{show(node)} is random, but {role} must be known before sampling.",
        node.span,
        remedy="Give it in the data. If it must be random, go up to a fixed maximum and switch off the "
        f"extra terms with step({show(node)} - k).",
    )


def _first_missing(ev: Evaluator, node: tree.Variable) -> str | None:
    """The first element with no value, of a variable that the data give only in part."""
    variable = ev.variables.get(node.name)
    if variable is None or not variable.is_data:
        return None
    missing = np.flatnonzero((variable.cells != NOWHERE) & ~ev.space.known[variable.cells])
    return variable.element(int(missing[0])) if len(missing) else None


def not_whole(
    ev: Evaluator, node: tree.Expression, scope: Scope, role: str, values: np.ndarray, bad: np.ndarray
) -> BugsError:
    at = scope.take([_first(bad)])
    divides = any(isinstance(part, tree.Chain) and "/" in part.operators for part in tree.walk(node))
    return BugsError(
        f"{show(node, at.at(0))} is {show_value(values[bad][0])}, but {role} must be a whole number.",
        node.span,
        details=(*_behind(ev, node, at), *also_at(scope, bad)),
        remedy='Use trunc(), or the dialect "winbugs", in which this division drops the remainder.'
        if divides
        else "Correct the value, or use round().",
    )


def _behind(ev: Evaluator, node: tree.Expression, at: Scope) -> tuple[str, ...]:
    """The values behind an expression whose own value the message already gives."""
    own = f"{show(node, at.at(0))} is "
    return tuple(line for line in values_in(ev, [node], at) if not line.startswith(own) or ", from" in line)


def empty_range(
    ev: Evaluator, node: tree.Range, scope: Scope, role: str, first: np.ndarray, length: np.ndarray
) -> BugsError:
    first, length = np.broadcast_arrays(first, length)
    bad = length < 1
    at, start = scope.take([_first(bad)]), first[bad][0]
    return BugsError(
        f"The range {start}:{start + length[bad][0] - 1} runs backwards, so it cannot be {role}.",
        node.span,
        details=(*values_in(ev, [node], at), *also_at(scope, bad)),
        remedy="Only a loop may have an empty range. Define this case in a statement of its own.",
    )


def counter_reused(loop: tree.Loop) -> BugsError:
    return BugsError(
        f"{loop.counter} already counts a loop around this one.",
        loop.span,
        remedy="Give this loop another counter, or close the outer loop first.",
    )


def continuous_subscript(node: tree.Variable, written: tree.Expression) -> BugsError:
    return BugsError(
        f"{show(written)} is not always a whole number, so it cannot be a subscript of {node.name}.",
        written.span,
        remedy=f'Write trunc({show(written)}), or use the dialect "winbugs", which drops the fraction.',
    )


def out_of_range(
    ev: Evaluator,
    node: tree.Variable,
    scope: Scope,
    axis: int,
    values: np.ndarray,
    shape: tuple[int, ...] | None,
) -> BugsError:
    """`shape` is None for an array whose size is not yet settled."""
    bad = (values < 1) | (values > (shape[axis] if shape else np.inf)) | (values != np.rint(values))
    at, value, written = scope.take([_first(bad)]), values[bad][0], node.subscripts[axis]
    assert written is not None
    which = f"subscript {axis + 1}" if len(node.subscripts) > 1 else "its subscript"
    is_scalar = shape is not None and math.prod(shape) == 1
    if value < 1 or not shape or value % 1:
        limit = "subscripts are whole numbers from 1"
    else:
        limit = f"{node.name} is {describe_shape(() if is_scalar else shape)}"
    details = [*values_in(ev, [written], at), *also_at(scope, bad)]
    codes = [n.name for n in tree.walk(written) if isinstance(n, tree.Variable) and n.subscripts]
    loops = [loop for loop in ev.place_of(node)[1] if loop.counter in free_names(written)]
    remedy: str | None
    if value < 0:
        remedy = "A negative subscript does not leave an element out, as it does in R."
    elif value == 0:
        remedy = f"Add 1 to {codes[0]} if it counts from 0." if codes else "Start the loop one step later."
        remedy = remedy if codes or loops else None
    elif is_scalar:
        remedy = f"Write {node.name} with no brackets, or define an element for each subscript."
    elif shape and len(shape) == 2 and not codes and values.max() == shape[1 - axis]:
        remedy = f"Check whether the rows and columns of {node.name} are the other way round."
    elif codes:
        remedy = f"Number the values of {codes[0]} 1, 2, 3, ... with no gaps, or make {node.name} longer."
    else:
        remedy = f"Shorten the loop, or give more values of {node.name}." if loops else None
    if not codes:
        for loop in loops:
            details += [
                f"The loop on line {loop.span.line} is {show(loop)}.",
                *values_in(ev, [loop.values], at),
            ]
    return BugsError(
        f"There is no {show(node, at.at(0))}: {which} is {show_value(value)}, but {limit}."
        if show(written, at.at(0)) != show_value(value) and not _folds(written, at)
        else f"There is no {show(node, at.at(0))}: {limit}.",
        node.span,
        details=details,
        remedy=remedy,
    )


def _folds(node: tree.Expression, scope: Scope) -> bool:
    """Whether the printer shows a subscript as numbers."""
    return all(scope.is_counter(n) for n in tree.walk(node) if isinstance(n, tree.Variable))


def undefined(
    ev: Evaluator,
    node: tree.Variable,
    scope: Scope,
    table: np.ndarray,
    subscripts: Sequence[Any],
    bad: np.ndarray | None = None,
) -> BugsError:
    """A reference to elements that have neither a value nor a definition."""
    if subscripts:
        bad = table[tuple(subscripts)] == NOWHERE if bad is None else bad
        indices = np.column_stack([np.broadcast_to(s, bad.shape)[bad] for s in subscripts])
        at = scope.take([_first(bad)])
    else:
        indices, at = np.argwhere(table == NOWHERE), scope.take([0])
    several = bool((indices != indices[0]).any())
    listed = list_elements(node.name, indices) if table.ndim else node.name
    first, verb, them = element_name(node.name, indices[0]), *(("are", "them") if several else ("is", "it"))
    statement = ev.place_of(node)[0]
    details = [f"It is needed in {show(statement, at.at(0))}"] if statement and at.counters else []
    if several and details:
        details = [f"{first} is needed in {show(statement or node, at.at(0))}"]
    variable = ev.variables[node.name]
    if variable.is_data:
        return BugsError(
            f"{listed} {verb} missing in the data, and the model does not define {them}.",
            node.span,
            details=details,
            remedy=f"Supply {them}, give {them} a distribution with ~, or drop the rows that need {them}.",
        )
    lines = sorted({origin.span.line for origin in variable.origins})
    if lines:
        where = f"line{'s' * (len(lines) > 1)} {join(map(str, lines))}"
        details.append(f"Other elements of {node.name} are defined on {where}.")
    return BugsError(
        f"{listed} {verb} used but never defined.",
        node.span,
        details=details,
        remedy=f"Define {them} with ~ or <-, or check the loop bounds and subscripts.",
    )


def defined_in_each_pass(relation: tree.Relation, scope: Scope, index: Sequence[Any], pair: np.ndarray) -> BugsError:
    """One statement defines an element at both instances of `pair`."""
    target = relation.target
    a, b = (scope.at(int(instance)) for instance in pair)
    used = {n.name for n in tree.walk(target) if isinstance(n, tree.Variable)}
    absent = [name for name in a if a[name] != b[name] and name not in used]
    name = element_name(target.name, index)
    if absent:
        subscripts = [*("" if s is None else show(s) for s in target.subscripts), *absent]
        return BugsError(
            f"{name} is defined again in each pass of the loop over {join(absent)}.",
            target.span,
            remedy=f"A node has one definition. Write {target.name}[{','.join(subscripts)}] "
            "here and where it is used, or move the statement out of the loop.",
        )
    passes = [", ".join(f"{counter} = {value}" for counter, value in at.items()) for at in (a, b)]
    return BugsError(
        f"{name} is defined twice: for {' and for '.join(passes)}." if a != b else f"{name} is defined twice.",
        target.span,
        remedy=f"Loop over the elements of {target.name} themselves, so that each is defined once.",
    )


def defined_twice(relation: tree.Relation, earlier: tree.Relation, indices: np.ndarray) -> BugsError:
    return BugsError(
        f"{list_elements(relation.target.name, indices)} is defined twice.",
        relation.target.span,
        details=[f"Line {earlier.span.line} has {show(earlier)}"],
        remedy="A node has one definition, and the order of statements means nothing. Remove one, or use a new name.",
    )


def data_for_computed(relation: tree.Deterministic, indices: np.ndarray) -> BugsError:
    name = relation.target.name
    if name in free_names(relation.value):
        remedy = f"A statement cannot change data. Use a new name, or set those elements of {name} to NA."
    else:
        remedy = f"Remove it from the data, or set it to NA. To observe {name}, give it a distribution with ~."
    return BugsError(
        f"{list_elements(name, indices)} is computed with <-, and is also given in the data.",
        relation.target.span,
        remedy=remedy,
    )


def cycle(steps: list[tuple[str, tree.Relation]], length: int, stochastic: bool) -> Problem:
    """The first steps of a cycle of `length` nodes, each of which needs the next."""
    names = [name for name, _ in steps]
    if len(steps) == 1:
        message = f"{names[0]} is defined in terms of itself, which is a cycle."
        remedy = "A statement defines a node and cannot update it. Use a new name, or sum() for a total."
    else:
        message = f"{join(names if length < 7 else [*names[:5], f'{length - 5:,} more'])} form a cycle."
        remedy = "Give one of them a distribution or a value that does not depend on the others."
    if stochastic:
        remedy += ' Only the dialect "winbugs" allows a cycle through ~.'
    pairs = zip(steps[:6], [*names[1:], names[0]], strict=False)
    details = [f"{name} needs {needed} on line {relation.span.line}" for (name, relation), needed in pairs]
    return Problem(message, steps[0][1].span, tuple(details) if len(steps) > 1 else (), remedy)
