"""`explain`: how a model is sampled and why, or what one node's full conditional is."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bugspy.analysis.replay import cells_in, elements_of, list_cells
from bugspy.graph import Graph
from bugspy.graph.blanket import Dependencies
from bugspy.graph.conditional import FullConditional
from bugspy.graph.names import count_of
from bugspy.model import Model, as_model
from bugspy.plan.choice import Choice
from bugspy.plan.conjugate import Conjugate, conjugate_updates
from bugspy.plan.factor import select
from bugspy.plan.gaussian import gaussian_blocks
from bugspy.plan.problem import Latent, Problem, lower
from bugspy.plan.slicing import mask_of
from bugspy.plan.steps import Repeated, Step
from bugspy.sampler import Sampler

_WIDTH = 100


class Block(NamedTuple):
    nodes: str
    size: int
    update: str
    reason: str


class Trial(NamedTuple):
    plan: str
    cost: float  # operations for one effective draw
    chosen: bool


@dataclass(frozen=True, repr=False)
class PlanExplanation:
    """The updates that warm-up chose, in the order of a sweep, and the plans that it compared."""

    plan: str
    blocks: list[Block]
    trials: list[Trial]
    warmup: int  # iterations
    sweeps: int  # in each iteration
    seed: int

    def __repr__(self) -> str:
        lines = [f"{self.plan} plan, after {self.warmup:,} iterations of warm-up with seed {self.seed}."]
        if self.sweeps > 1:
            lines.append(f"Each iteration makes {self.sweeps} sweeps, because one is cheap and moves little.")
        for block in self.blocks:
            size = f" ({block.size:,} values)" * (block.size > 1)
            lines += ["", *_wrapped(block.nodes + size, ""), *_wrapped(f"{block.update}: {block.reason}", "    ")]
        if len(self.trials) > 1:
            lines += ["", "Warm-up compared these plans, in operations for one effective draw:"]
            lines += [f"{t.cost:>14,.0f}  {t.plan}{', chosen' * t.chosen}" for t in self.trials]
        elif self.trials:
            lines += ["", "No other plan was likely to do better, so none was tried."]
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class NodeExplanation:
    """A node's Markov blanket, as lists in the user's notation, and its full conditional."""

    node: str
    parents: str
    children: str
    coparents: str
    conditional: FullConditional
    family: str | None  # the name of the full conditional, if it is a known distribution
    remark: str = ""

    def __repr__(self) -> str:
        lines = [f"Markov blanket of {self.node}"]
        for title, names in (("parents", self.parents), ("children", self.children), ("co-parents", self.coparents)):
            lines += textwrap.wrap(
                names or "none", _WIDTH, initial_indent=f"    {title:<12}", subsequent_indent=" " * 16
            )
        verdict = f"This is {self.family}." if self.family else "bugspy knows no standard distribution of this form."
        formula = textwrap.indent(str(self.conditional), "    ")
        return "\n".join([*lines, "", "Full conditional", formula, "", *_wrapped(f"{verdict} {self.remark}", "")])


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)


def explain(
    model: Any,
    data: Any = None,
    node: str | None = None,
    *,
    inits: Any = None,
    chains: int = 4,
    warmup: int | None = None,
    seed: int | None = None,
    cores: int | None = None,
    updates: Choice = None,
    progress: bool | None = None,
    **options: Any,
) -> PlanExplanation | NodeExplanation:
    """The updates that `fit` would use with the same options, or with `node` that node's full conditional.

    The first runs the warm-up. `model` may also be a `Sampler`. See `Model` for the other options.
    """
    built = model.model if isinstance(model, Sampler) else as_model(model, data, seed, **options)
    if node is not None:
        return explain_node(built, node)
    if not isinstance(model, Sampler):
        model = Sampler(built, inits, chains=chains, seed=seed, cores=cores, updates=updates, progress=progress)
    if model.tuned is None:
        model.warmup(warmup)
    return explain_plan(model)


def explain_plan(sampler: Sampler) -> PlanExplanation:
    tuned, graph, roles = sampler.tuned, sampler.model.graph, sampler.problem.roles
    assert tuned is not None
    rows = list(_rows(tuned.plan.steps))
    reason = "censored, so the probability of its interval is all the evidence; drawn only for output"
    rows += [(cells_in(roles.integrated), "integrated out", reason)]
    rows += [(cells_in(roles.forward), "drawn forward", "no data depend on it, so it is drawn only for output")]
    trials = [Trial(_title(t.plan.name, t.plan.steps), t.cost, t.sweep is tuned.sweep) for t in sampler.tried if t.cost]
    blocks = list(_blocks(graph, rows))
    return PlanExplanation(tuned.plan.name, blocks, trials, tuned.iterations, tuned.sweeps, sampler.seed)


def _rows(steps: Iterable[Step], suffix: str = "") -> Iterator[tuple[np.ndarray, str, str]]:
    for step in steps:
        if isinstance(step.update, Repeated):
            yield from _rows(step.update.steps, "; below a cut, so repeated until it settles")
        else:
            is_power = (
                isinstance(step.update, Conjugate) and step.update.family == "gamma" and step.update.exponent != 1
            )
            scale = f", as a distribution of its power {step.update.exponent:g}" if is_power else ""
            yield step.cells, step.method, step.reason + scale + suffix


def _blocks(graph: Graph, rows: list[tuple[np.ndarray, str, str]]) -> Iterator[Block]:
    """The parts of a variable that get the same update are one block."""
    merged: dict[tuple[str, ...], np.ndarray] = {}
    for cells, update, reason in rows:
        marked = mask_of(graph.space.size, cells[cells < graph.space.size])
        if names := elements_of(graph, marked):
            merged[update, reason, *names] = merged.get((update, reason, *names), marked) | marked
    for (update, reason, *_), marked in merged.items():
        yield Block(list_cells(graph, marked), int(marked.sum()), update, reason)


def _title(name: str, steps: list[Step]) -> str:
    methods = dict.fromkeys(
        method.partition(" ")[0] if "conjugate" in method else method for _, method, _ in _rows(steps)
    )
    return name if list(methods) == [name] else f"{name} ({', '.join(methods)})"


def explain_node(model: Model, node: str) -> NodeExplanation:
    graph, conditional = model.graph, model.full_conditional(node)
    dependencies = Dependencies(graph)
    own = dependencies.mask(conditional.cells)
    parents, children = dependencies.parents(own), dependencies.children(own, across_cuts=False)
    groups = parents & ~own, children & ~own, dependencies.blanket(own) & ~parents & ~children
    lists = [list_cells(graph, marked) if marked.any() else "" for marked in groups]

    problem = lower(graph, integrate=False)
    forward = mask_of(len(own), cells_in(problem.roles.forward))
    family, remark = None, ""
    if len(conditional.factors) == 1 and conditional.factors[0].cells.size == own.sum() and not children.any():
        nodes = conditional.factors[0]
        family = f"its own distribution, {nodes.law.distribution.name}" + ", between its limits" * nodes.censored
    elif not forward[own].any():
        family = _family(problem, own, conditional.name)
        if family and (predictions := children & forward).any():
            remark = f"That leaves out {list_cells(graph, predictions)}, which no data inform and no update reads."
    if forward[own].all():
        remark = "No data depend on it, so it is drawn forward from its parents."
    return NodeExplanation(conditional.name, lists[0], lists[1], lists[2], conditional, family, remark)


def _family(problem: Problem, own: np.ndarray, name: str) -> str | None:
    """The name that the planner's rules give to the conditional of some cells."""
    latents = [p for x in problem.latents for p in select(x, own[x.cells].reshape(x.size, -1).any(axis=1))]
    if not latents:
        return None
    single = own.sum() == 1
    names = {_plate_family(problem, latent, name, single) for latent in latents}
    if names == {"normal"} and not single:
        blocks = gaussian_blocks(problem, latents)
        if len(blocks) == 1 and len(blocks[0].latents) == len(latents):
            return "a multivariate normal distribution"
    if len(names) > 1 or (family := names.pop()) is None:
        return None
    one_node = single or (len(latents) == 1 and latents[0].size == 1 and family in ("Dirichlet", "Wishart"))
    if one_node and not single and latents[0].cells.size != own.sum():
        return None
    family, _, detail = family.partition(";")
    return f"a {family} distribution{detail}" + ", for each node given all the others" * (not one_node)


def _plate_family(problem: Problem, latent: Latent, name: str, single: bool) -> str | None:
    if latent.discrete:
        if latent.nodes.cells.ndim > 1 or (count := latent.bounds.hi - latent.bounds.lo + 1) > 1e6:
            return None
        return "Bernoulli" if latent.bounds[:2] == (0, 1) else f"categorical; on {count_of(int(count), 'value')}"
    if (latent.domain is not None and single) and latent.nodes.law.distribution.location_scale is None:
        return None
    updates = conjugate_updates(problem, latent) or []
    kinds = {(update.family, getattr(update, "exponent", 1.0)) for update in updates}
    if len(kinds) != 1:
        return None
    family, exponent = kinds.pop()
    natural = {"normal": (-np.inf, np.inf), "gamma": (0, np.inf), "beta": (0, 1)}.get(family)
    ends = [
        end if limit is None else limit.expr.scalar for limit, end in zip(latent.limits, (-np.inf, np.inf), strict=True)
    ]
    detail = f" of {name}^{exponent:g}" if family == "gamma" and exponent != 1 else ""
    return f"{'truncated ' * (natural is not None and tuple(ends) != natural)}{family}{';' * bool(detail)}{detail}"
