"""Shortening sums: identical terms become one with a weight, and squares shrink to sufficient statistics."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bugspy.algebra.distinct import Classes, classes_of, distinct, refine
from bugspy.algebra.expr import Expr, apply, const, map_columns, take, walk
from bugspy.algebra.joining import form_of, joined
from bugspy.plan.factor import ONE, ZERO, Sum
from bugspy.plan.terms import Domains, from_terms, operands, product, shared_nodes, terms

_WORTH_MERGING = 0.7  # of the instances may remain: fewer savings do not repay the loss of regular strides
_FEW = 8  # instances, below which a loop is mostly overhead
_BLOCK = 1 << 14  # rows of one class that are factored at a time, which bounds the memory


def merge(sums: Iterable[Sum], *, constants: bool = True) -> list[Sum]:
    """Sums with the same effect and fewer instances. Without `constants`, finite constant terms are dropped."""
    merged = []
    for whole in sums:
        parts = terms(whole.value, shared_nodes([whole.value]))
        if not constants and np.isfinite(parts.get(ONE, 0.0)).all():
            parts.pop(ONE, None)
        domains = Domains(whole.size)
        for core in list(parts):
            if (shorter := _shrink_square(whole, core, parts[core], domains)) is not None:
                del parts[core]
                for piece in shorter:
                    merged += _merge_terms(piece, terms(piece.value), Domains(piece.size))
        merged += _merge_terms(whole, parts, domains)
    return [s for s in merged if s.size and s.value is not ZERO]


@dataclass
class _Group:
    classes: Classes
    parts: dict[Expr, np.ndarray]


def _merge_terms(whole: Sum, parts: dict[Expr, np.ndarray], domains: Domains) -> list[Sum]:
    size = whole.size
    groups: list[_Group] = []
    own = {core: domains.of(core, whole.target) for core in parts}
    for core in sorted(parts, key=lambda core: -own[core].total):
        for group in groups:
            joint = refine(group.classes, own[core])
            # A term gets a loop of its own only if that is much shorter.
            if 2 * own[core].total > joint.total or (joint.total <= _FEW and own[core].total > 1):
                group.classes = joint
                group.parts[core] = parts[core]
                break
        else:
            groups.append(_Group(own[core], {core: parts[core]}))
    merged = []
    for group in groups:
        count, target, cores = size, whole.target, list(group.parts)
        weights = [np.broadcast_to(weight, size) for weight in group.parts.values()]
        if group.classes.total <= _WORTH_MERGING * size:
            classes = domains.ordered(group.classes, [target, *cores])
            count, first = classes.total, classes.first()
            target, *cores = map_columns([target, *cores], lambda column, first=first: column[first])  # type: ignore[misc]
            weights = [np.bincount(classes.label, weight, count) for weight in weights]
        combined: dict[Expr, np.ndarray] = {}
        for core, weight in zip(cores, weights, strict=True):
            combined[core] = combined[core] + weight if core in combined else weight
        piece = Sum(count, target, from_terms(_join_mirrored(combined)))
        live = np.any([weight != 0 for weight in weights], axis=0)
        merged.append(piece.take(np.flatnonzero(live)) if live.mean() <= _WORTH_MERGING else piece)
    return merged


def _join_mirrored(parts: dict[Expr, np.ndarray]) -> dict[Expr, np.ndarray]:
    """`a f(x) + b f(-x)` as one term where no instance has both, as in a Bernoulli likelihood."""
    for core in list(parts):
        if core in parts and core.op in ("softplus", "log_phi"):
            x = core.args[0]
            mirror = apply(core.op, -x)
            if mirror in parts and not ((parts[core] != 0) & (parts[mirror] != 0)).any():
                a, b = parts.pop(core), parts.pop(mirror)
                sign = np.where(b != 0, -1.0, 1.0)
                parts[apply(core.op, sign * x)] = a + b
    return parts


def _shrink_square(whole: Sum, core: Expr, coefficient: np.ndarray, domains: Domains) -> list[Sum] | None:
    """Shorten the sum of `w * (c0 + c1 x1 + ... + cm xm)**2` over instances that share `w` and the `x`.

    The triangular factor of their matrix of `c` has the same sum of squares in `m + 1` rows. Unlike sums of
    products, it loses no digits when the residuals are small beside the data.
    """
    factors = operands(core, "mul")
    squares = [f for f in factors if f.op == "pow" and f.args[1].scalar == 2 and f.args[0].op == "add"]
    sign = -1.0 if (coefficient <= 0).all() else 1.0
    if len(squares) != 1 or factors.count(squares[0]) != 1 or whole.size < 4 or (sign * coefficient < 0).any():
        return None
    weight = product(f for f in factors if f is not squares[0])
    linear = terms(squares[0].args[0])
    offset = linear.pop(ONE, np.float64(0))
    classes = domains.of(whole.target, weight, *linear)
    counts = np.bincount(classes.label, minlength=classes.total)
    columns = [*linear.values(), offset]
    if np.minimum(counts, len(linear)).sum() > _WORTH_MERGING * whole.size:
        return None
    if not all(np.isfinite(column).all() for column in (*columns, coefficient)):
        return None
    classes = domains.ordered(classes, [whole.target, *linear])
    group, rows = _triangular_rows(classes, columns, np.sqrt(sign * coefficient))
    # Rows with the same zeros stand together, unless that would make many short loops.
    patterns = distinct((rows[:, :-1] != 0).T, len(rows))
    if patterns.total > 4:
        patterns = classes_of(np.asarray(rows[:, :-1].any(axis=1)))
    pieces = []
    for chosen in patterns.members():
        instances = classes.first()[group[chosen]]
        residual = const(rows[chosen, -1])
        for k, x in enumerate(linear):
            residual = residual + const(rows[chosen, k]) * take(x, instances)
        value = sign * take(weight, instances) * residual**2
        pieces.append(Sum(len(instances), take(whole.target, instances), value))
    return pieces


def _triangular_rows(classes: Classes, columns: list[np.ndarray], scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class and the entries of each row of the classes' QR factors: all first rows, then all second..."""
    size = len(classes.label)
    counts = np.bincount(classes.label, minlength=classes.total)
    order, starts = np.argsort(classes.label, kind="stable"), np.cumsum(counts) - counts
    found = []
    # Classes of similar size are padded with zero rows and factored together.
    for members in classes_of(np.ceil(np.log2(counts)).astype(int)).members():
        longest, factor = counts[members].max(), np.zeros((len(members), 0, len(columns)))
        for start in range(0, longest, _BLOCK):
            place = np.arange(start, min(start + _BLOCK, longest))
            instance = order[np.minimum(starts[members, None] + place, size - 1)]
            weight = np.where(place < counts[members, None], np.broadcast_to(scale, size)[instance], 0)
            done = factor.shape[1]
            stacked = np.empty((len(members), len(columns), done + len(place)))
            stacked[:, :, :done] = factor.swapaxes(1, 2)
            for k, column in enumerate(columns):
                stacked[:, k, done:] = np.broadcast_to(column, size)[instance] * weight
            factor = np.asarray(np.linalg.qr(stacked.swapaxes(1, 2), mode="r"))
        # Slopes that are only rounding error, as a centred covariate leaves, would join independent nodes.
        slopes = factor[..., :-1]
        slopes[np.abs(slopes) < 4e-15 * np.abs(slopes).max(axis=1, keepdims=True)] = 0
        member, row = np.indices(factor.shape[:2]).reshape(2, -1)
        found.append((members[member], row, factor.reshape(-1, len(columns))))
    group, row, entries = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.lexsort([group, row])
    return group[order], entries[order]


def batch(sums: Iterable[Sum]) -> list[Sum]:
    """Join short sums that have the same formula, and differ only in their columns, into longer ones."""
    families: dict[object, list[Sum]] = {}
    for number, piece in enumerate(sums):
        exprs = [piece.target, piece.value]
        varied = any(n.op == "load" and n.shape for n in walk([piece.value]))
        alone = any(n.op == "pick" for n in walk(exprs)) or (piece.size >= _FEW and varied)
        families.setdefault(number if alone else form_of(exprs), []).append(piece)
    found = []
    for family in families.values():
        if len(family) < 4:
            found += family
            continue
        target, value = joined([[piece.target, piece.value] for piece in family], [piece.size for piece in family])
        found.append(Sum(sum(piece.size for piece in family), target, value))
    return found
