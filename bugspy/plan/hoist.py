"""Moving subexpressions out of a plate: those that many instances share, and those an update holds constant."""

from typing import Any

import numpy as np

from bugspy.algebra.cost import GATHER, LANES, LOOP_OVERHEAD, SCATTER, node_cost
from bugspy.algebra.distinct import Classes, refine
from bugspy.algebra.expr import Expr, load, rebuild, replace_outermost, take, walk
from bugspy.algebra.plates import Assign
from bugspy.algebra.tensor import Workspace
from bugspy.plan.factor import touches
from bugspy.plan.terms import Domains, operands, product, shared_nodes, total


class Hoister:
    """Collects in `plates` what it takes out of the plates that it is given.

    `varying` masks the cells that change between runs; None means all. With `differentiated`, a load also
    costs the sum into its adjoint.
    """

    def __init__(self, space: Workspace, varying: np.ndarray | None, *, differentiated: bool = False) -> None:
        self.space = space
        self.varying = varying
        self.differentiated = differentiated
        self.plates: list[Assign] = []
        self._stored: dict[tuple[int, Expr], np.ndarray] = {}

    def __call__(self, plate: Any) -> Any:
        domains = Domains(plate.size)
        exprs = self._regroup(plate.exprs, domains)
        varies = self._variation(exprs)
        plate_varies = any(varies[expr] for expr in exprs)

        def moved(node: Expr) -> Expr | None:
            if not node.args or node.random:
                return None
            return self._hoist(node, domains, invariant=plate_varies and not varies[node], varies=varies[node])

        return plate.with_exprs(replace_outermost(exprs, moved))

    def _variation(self, exprs: list[Expr]) -> dict[Expr, bool]:
        varies: dict[Expr, bool] = {}
        for node in walk(exprs):
            reads = node.op in ("load", "pick") and (self.varying is None or touches(node, self.varying))
            varies[node] = reads or node.random or any(varies[arg] for arg in node.args)
        return varies

    def _hoist(self, node: Expr, domains: Domains, *, invariant: bool, varies: bool) -> Expr | None:
        size, classes = domains.size, domains.of(node)
        if 2 * classes.total > size:
            classes = domains.full
        if classes is domains.full and not invariant:
            return None
        scatter = SCATTER if self.differentiated and varies else 0.0
        below = walk([node])
        cost = sum(node_cost(n) * (2 if scatter else 1) for n in below if n.args)
        cost += sum(node_cost(n) + scatter * (node_cost(n) > 1) for n in below if not n.args)
        if classes.total == 1:
            worthwhile = cost > 6 or (invariant and cost > 3)
        elif invariant:
            worthwhile = cost > (2.5 if classes is domains.full else GATHER + 2)
        else:
            saved = cost * (size - max(classes.total, LANES)) - (GATHER + scatter) * size
            worthwhile = saved > 4 * LOOP_OVERHEAD
        if not worthwhile:
            return None
        if classes is not domains.full:
            classes = domains.ordered(classes, [node])
        value = node if classes is domains.full else take(node, classes.first())
        if (key := (classes.total, value)) not in self._stored:
            cells = self._stored[key] = self.space.allocate(classes.total)
            self.plates.append(self(Assign(cells, value)))
        return load(self._stored[key][classes.label], node.bounds)

    def _regroup(self, exprs: list[Expr], domains: Domains) -> list[Expr]:
        """Reorder sums and products so that operands which can leave together stand together."""
        if domains.size == 1 and self.varying is None:
            return exprs
        shared, order = shared_nodes(exprs), walk(exprs)
        inner = {arg for node in order for arg in node.args if arg.op == node.op} - shared - set(exprs)
        varies = self._variation(exprs)
        done: dict[Expr, Expr] = {}
        for node in order:
            if node.op in ("add", "mul") and node not in inner and not node.random and not node.bounds.integer:
                combine = total if node.op == "add" else product
                groups = _group(operands(node, node.op, shared), domains, varies)
                done[node] = combine(combine(done[part] for part in group) for group in groups)
            else:
                done[node] = rebuild(node, tuple(done[arg] for arg in node.args))
        return [done[expr] for expr in exprs]


def _group(parts: list[Expr], domains: Domains, varies: dict[Expr, bool]) -> list[list[Expr]]:
    if len(parts) < 3:
        return [parts]
    invariant = [part for part in parts if not varies[part]]
    groups: list[tuple[Classes, list[Expr]]] = []
    fine = []
    for part in sorted((p for p in parts if varies[p]), key=lambda p: -domains.of(p).total):
        own = domains.of(part)
        if 2 * own.total > domains.size:
            fine.append(part)
            continue
        for number, (classes, members) in enumerate(groups):
            joint = refine(classes, own)
            if joint.total <= max(classes.total, domains.size // 6):
                groups[number] = (joint, [*members, part])
                break
        else:
            groups.append((own, [part]))
    fine.sort(key=parts.index)
    return [group for group in (invariant, *(members for _, members in groups), *([p] for p in fine)) if group]
