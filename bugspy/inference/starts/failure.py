"""The message for values that could not be made valid."""

from dataclasses import replace

import numpy as np

from bugspy import errors
from bugspy.graph.explain import explain_cell
from bugspy.graph.names import join, show_value
from bugspy.inference.starts.repair import Repair

_MOST_CAUSES, _MOST_CELLS, _MOST_LINKS = 3, 6, 20


def causes(repair: Repair, given: np.ndarray, chain: str) -> list[errors.Problem]:
    """A problem for each statement that fails. The fault lies with the `given` cells, if there are any."""
    problem = repair.problem
    found: dict[object, errors.Problem] = {}
    # Unobserved nodes go first: a value outside its own support explains the failure of its children.
    rows = zip(problem.checks, problem.dependence.vertices, repair.verdict.broken, strict=True)
    explained = np.zeros_like(given)
    for check, vertices, at in sorted(rows, key=lambda row: (row[0].nodes.observed, row[0].is_density)):
        if len(at) and len(found) < _MOST_CAUSES and check.nodes.origin.span not in found:
            behind = problem.dependence.behind(vertices[at[:1]])
            blamed = _nearest(repair, behind, given) if given.any() else given
            if not (blamed & explained).any():
                found[check.nodes.origin.span] = _cause(repair, check.nodes.writes()[at], behind, blamed, chain)
            explained |= blamed
    return list(found.values())


def _nearest(repair: Repair, behind: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The given cells that are linked to those `behind` a failure by the fewest checks."""
    problem = repair.problem
    for _ in range(_MOST_LINKS):
        if (behind & given).any():
            return behind & given
        reached = problem.dependence.flow.downstream(np.flatnonzero(behind))[problem.size :]
        behind = problem.dependence.behind(problem.size + np.flatnonzero(reached))
    return given


def _cause(repair: Repair, failing: np.ndarray, behind: np.ndarray, blamed: np.ndarray, chain: str) -> errors.Problem:
    graph, own = repair.problem.graph, failing[0]
    cause = explain_cell(graph, repair.memory, int(own[0]), initial=bool(blamed[own].any()))
    message, details = cause.message, list(cause.details)
    others = (blamed if blamed.any() else behind).copy()
    others[own] = False
    if blamed.any():
        if others.any():
            values = f"value{'s' * int(others.sum() > 1)} {_list(repair, others)}"
            details.append(f"This follows from the initial {values}.")
        remedy = f"Change the initial values{chain}, or leave them out: any that are missing are found for you."
    else:
        message = f"No starting values were found that make the whole model possible. {message}"
        if others.any():
            details.append(f"The search for them ended at {_list(repair, others)}.")
        if (data := _data_near(repair, behind)).any():
            details.append(f"The data that bear on this include {_list(repair, data)}.")
        remedy = "Check that the model and its priors allow the data. If they do, give initial values."
    if len(failing) > 1 and (element := graph.element_of(int(own[0]))):
        details.append(f"The same goes for {element[0].elements(element[0].positions(failing[1:]))}.")
    return replace(cause, message=message, details=tuple(details), remedy=remedy)


def _data_near(repair: Repair, behind: np.ndarray) -> np.ndarray:
    """The observed children of the discrete unknowns behind a failure, which are what forces their values."""
    problem, data = repair.problem, np.zeros_like(behind)
    reached = problem.dependence.flow.downstream(np.flatnonzero(behind & problem.discrete & problem.unknown))
    for check, vertices in zip(problem.checks, problem.dependence.vertices, strict=True):
        if check.nodes.observed:
            data[check.nodes.writes()[reached[vertices]]] = True
    return data


def _list(repair: Repair, marked: np.ndarray) -> str:
    parts = [
        f"{variable.element(flat)} = {show_value(repair.memory[variable.cells.flat[flat]])}"
        for variable in repair.problem.graph.variables.values()
        for flat in np.flatnonzero(marked[variable.cells])[:_MOST_CELLS]
    ][:_MOST_CELLS]
    more = np.count_nonzero(marked) - len(parts)
    return join([*parts, f"{more:,} more"] if more > 0 else parts)
