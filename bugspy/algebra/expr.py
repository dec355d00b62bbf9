"""Expressions over whole plates.

An `Expr` is a scalar formula evaluated once for each instance of a plate. Its leaves are columns: a constant
for each instance, or the memory cell that each instance reads. Columns broadcast as numpy arrays do, and one
that is the same everywhere is a scalar. Equal expressions are one object, so common subexpressions are shared.
"""

import hashlib
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bugspy.algebra import interval
from bugspy.algebra.interval import ANYTHING, Interval

CELL = np.int32
NOWHERE = 0  # the cell that always holds NaN: undefined elements, and subscripts out of range
NO_CELLS = np.zeros(0, CELL)
_BLOCK = 1 << 15  # instances evaluated at a time, which bounds the memory for intermediate results


@dataclass(frozen=True)
class Primitive:
    """An operation of the algebra."""

    name: str
    numpy: Callable[..., Any]  # a random one is given a Generator and a shape first
    bounds: Callable[..., Interval] = lambda *_: ANYTHING
    # Given the result and the arguments, the derivative by each argument. None: piecewise constant.
    partials: Callable[..., tuple[Any, ...]] | None = None
    cost: float = 1.0  # roughly, in vectorised additions
    special: str | None = None  # the function of scipy.special that machine code calls
    random: bool = False


PRIMITIVES: dict[str, Primitive] = {}
# For each operation, a function of its arguments that gives a simpler form, or None.
SIMPLIFIERS: dict[str, Callable[..., "Expr | None"]] = {}


class Operand:
    """Arithmetic shared by expressions and tensors. Truth values are 0 and 1; `==` stays identity."""

    __slots__ = ()
    __array_ufunc__ = None  # so that `array * operand` reaches `__rmul__`

    def lift(self, name: str, args: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def __add__(self, other: Any) -> Any:
        return apply("add", self, other)

    def __radd__(self, other: Any) -> Any:
        return apply("add", other, self)

    def __neg__(self) -> Any:
        return apply("mul", -1.0, self)

    def __sub__(self, other: Any) -> Any:
        return apply("add", self, -other)

    def __rsub__(self, other: Any) -> Any:
        return apply("add", other, -self)

    def __mul__(self, other: Any) -> Any:
        return apply("mul", self, other)

    def __rmul__(self, other: Any) -> Any:
        return apply("mul", other, self)

    def __truediv__(self, other: Any) -> Any:
        return apply("div", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return apply("div", other, self)

    def __pow__(self, other: Any) -> Any:
        return apply("pow", self, other)

    def __rpow__(self, other: Any) -> Any:
        return apply("pow", other, self)

    def __abs__(self) -> Any:
        return apply("abs", self)

    def __lt__(self, other: Any) -> Any:
        return apply("lt", self, other)

    def __le__(self, other: Any) -> Any:
        return apply("le", self, other)

    def __gt__(self, other: Any) -> Any:
        return apply("lt", other, self)

    def __ge__(self, other: Any) -> Any:
        return apply("le", other, self)

    def __and__(self, other: Any) -> Any:
        return apply("and", self, other)

    def __rand__(self, other: Any) -> Any:
        return apply("and", other, self)

    def __or__(self, other: Any) -> Any:
        return apply("or", self, other)

    def __invert__(self) -> Any:
        return apply("eq", self, 0.0)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value until it runs; use where(), & and |")


class Expr(Operand):
    """`op` is a primitive's name, or one of:

    - "const": `data` holds the values;
    - "load": `data` holds the cells to read;
    - "pick": a random subscript. `data[row, column]` is the cell to read, for the arguments `(row, column)`.
      `row` is constant, so each row of `data` is one set of candidates. A column out of range gives NaN.
    """

    __slots__ = ("__weakref__", "args", "bounds", "content", "data", "op", "random", "shape")
    op: str
    args: tuple["Expr", ...]
    data: Any
    content: Any  # of a load or a pick: the digest of `data`, which is slow to take again
    bounds: Interval
    shape: tuple[int, ...]
    random: bool  # whether it holds a random draw, which must be neither repeated nor shared

    def lift(self, name: str, args: tuple[Any, ...]) -> "Expr":
        return build(name, *map(as_expr, args))

    @property
    def scalar(self) -> float | None:
        """The value, if this is one constant for all instances."""
        return float(self.data) if self.op == "const" and not self.shape else None

    def __repr__(self) -> str:
        if self.op in ("const", "load"):
            text = f"<{'x'.join(map(str, self.shape))}>" if self.shape else f"{self.data:g}"
            return text if self.op == "const" else f"@{text}"
        return f"{self.op}({', '.join(map(repr, self.args))})"


_interned: "weakref.WeakValueDictionary[Any, Expr]" = weakref.WeakValueDictionary()
_draws = itertools.count()


def common_shape(shapes: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    """`np.broadcast_shapes`, but quick where they are alike."""
    kinds = set(filter(None, shapes))
    return np.broadcast_shapes(*kinds) if len(kinds) > 1 else kinds.pop() if kinds else ()


def _new(key: Any, op: str, args: tuple[Expr, ...], data: Any, bounds: Interval) -> Expr:
    node = Expr()
    node.op, node.args, node.data, node.bounds = op, args, data, bounds
    node.random = any(a.random for a in args)
    node.shape = common_shape(a.shape for a in args) if args or op in PRIMITIVES else data.shape
    _interned[key] = node
    return node


def _content(array: np.ndarray) -> Any:
    return array.shape, array.tobytes() if array.size < 64 else hashlib.sha1(array.data).digest()


def _column(values: ArrayLike, dtype: Any) -> np.ndarray:
    """The smallest array that broadcasts to these values, as far as strides or equality everywhere show."""
    array = np.asarray(values)
    if array.size == 1:
        return np.array(array.reshape(()), dtype)
    if array.ndim and 0 in array.strides:
        array = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    if array.ndim and array.size:
        first = array.flat[0]
        if first == array.flat[-1] and (array == first).all():
            array = first
    return np.asarray(array, dtype, order="C")


def const(values: ArrayLike) -> Expr:
    array = _column(values, np.float64)
    key = ("const", _content(array))
    node = _interned.get(key)
    return _new(key, "const", (), array, interval.of_values(array)) if node is None else node


def load(cells: ArrayLike, bounds: Interval = ANYTHING) -> Expr:
    array = _column(cells, CELL)
    return _access("load", (), array, _content(array), bounds)


def pick(table: np.ndarray, row: Any, column: Any, bounds: Interval = ANYTHING) -> Expr:
    """The cell `table[row, column]`, counting from 0. `bounds` are those of the candidates."""
    return _pick(np.ascontiguousarray(table, CELL), None, as_expr(row), as_expr(column), bounds)


def _pick(table: np.ndarray, content: Any, row: Expr, column: Expr, bounds: Interval) -> Expr:
    if column.op == "const":
        in_range = ((column.data >= 0) & (column.data < table.shape[1])).all()
        return load(look_up(table, row.data, column.data), bounds if in_range else ANYTHING)
    if not column.bounds.within(Interval(0, table.shape[1] - 1)):
        bounds = ANYTHING
    return _access("pick", (row, column), table, content or _content(table), bounds)


def _access(op: str, args: tuple[Expr, ...], cells: np.ndarray, content: Any, bounds: Interval) -> Expr:
    key = (op, content, *args, bounds)
    if (node := _interned.get(key)) is None:
        node = _new(key, op, args, cells, bounds)
        node.content = content
    return node


def redirect(node: Expr, cells: np.ndarray, bounds: Interval = ANYTHING) -> Expr:
    """A load or pick like `node`, with `cells` in place of its own."""
    if cells is not node.data:
        return load(cells, bounds) if node.op == "load" else pick(cells, node.args[0], node.args[1], bounds)
    if node.op == "load":
        return _access("load", (), cells, node.content, bounds)
    return _pick(cells, node.content, node.args[0], node.args[1], bounds)


def as_expr(value: Any) -> Expr:
    return value if isinstance(value, Expr) else const(value)


def apply(name: str, *args: Any) -> Any:
    """A primitive on numbers, arrays, expressions or tensors. It gives a tensor if any argument is one."""
    for arg in args:
        if isinstance(arg, Operand) and not isinstance(arg, Expr):
            return arg.lift(name, args)
    return build(name, *map(as_expr, args))


def build(name: str, *args: Expr) -> Expr:
    """The simplest known form of a primitive applied to expressions."""
    primitive = PRIMITIVES[name]
    if primitive.random:
        serial = next(_draws)
        node = _new(serial, name, args, serial, primitive.bounds(*(a.bounds for a in args)))
        node.random = True
        return node
    key = (name, *args)
    if (known := _interned.get(key)) is not None:
        return known
    if all(a.op == "const" for a in args):
        with np.errstate(all="ignore"):
            return const(primitive.numpy(*(a.data for a in args)))
    if name in SIMPLIFIERS and (simpler := SIMPLIFIERS[name](*args)) is not None:
        return simpler
    bounds = primitive.bounds(*(a.bounds for a in args))
    if bounds.lo == bounds.hi and bounds.integer:
        return const(bounds.lo)
    return _new(key, name, args, None, bounds)


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Every node under the roots once, arguments before their users. Sums nest too deeply for recursion."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[tuple[Expr | None, Iterator[Expr]]] = [(None, iter(roots))]
    while stack:
        node, args = stack[-1]
        for arg in args:
            if arg not in seen:
                seen.add(arg)
                if arg.args:
                    stack.append((arg, iter(arg.args)))
                    break
                order.append(arg)
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order


def rebuild(node: Expr, args: tuple[Expr, ...]) -> Expr:
    """The same operation on other arguments."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    if node.op == "pick":
        return _pick(node.data, node.content, args[0], args[1], node.bounds)
    return build(node.op, *args)


def rewrite(roots: Iterable[Expr], rule: Callable[[Expr], Expr | None]) -> list[Expr]:
    """Rebuild from the leaves up, putting `rule(node)` for each rebuilt node unless it is None."""
    roots = list(roots)
    done: dict[Expr, Expr] = {}
    for node in walk(roots):
        new = rebuild(node, tuple(done[arg] for arg in node.args))
        replacement = rule(new)
        done[node] = new if replacement is None else replacement
    return [done[root] for root in roots]


def substitute(roots: Iterable[Expr], replacements: dict[Expr, Expr]) -> list[Expr]:
    """Replace nodes, all at once: replacements are not searched in turn."""
    roots = list(roots)
    done: dict[Expr, Expr] = {}
    for node in walk(roots):
        known = replacements.get(node)
        done[node] = rebuild(node, tuple(done[arg] for arg in node.args)) if known is None else known
    return [done[root] for root in roots]


def replace_outermost(roots: list[Expr], rule: Callable[[Expr], Expr | None]) -> list[Expr]:
    """Put `rule(node)` for a node unless it is None, asking users first and never below a replaced node."""
    reached, replacements = set(roots), {}
    for node in reversed(walk(roots)):
        if node in reached:
            if (found := rule(node)) is None:
                reached.update(node.args)
            else:
                replacements[node] = found
    return substitute(roots, replacements)


def map_columns(roots: Iterable[Expr], change: Callable[[np.ndarray], np.ndarray]) -> list[Expr]:
    """Rearrange the instances, by applying `change` to each column that is not a scalar."""
    roots = list(roots)
    columns = (node for node in walk(roots) if node.shape and not node.args)
    return substitute(
        roots,
        {c: const(change(c.data)) if c.op == "const" else load(change(c.data), c.bounds) for c in columns},
    )


def take(expr: Expr, instances: Any) -> Expr:
    """The given instances of a one-dimensional expression."""
    return map_columns([expr], lambda column: column[instances])[0] if expr.shape else expr


def accesses(roots: Iterable[Expr]) -> list[Expr]:
    """The nodes that read memory."""
    return [node for node in walk(roots) if node.op in ("load", "pick")]


def evaluate(
    expr: Expr, memory: np.ndarray, shape: tuple[int, ...] = (), rng: np.random.Generator | None = None
) -> np.ndarray:
    """The value in numpy, broadcast to at least `shape`, given the contents of memory."""
    shape, order = np.broadcast_shapes(shape, expr.shape), walk([expr])
    with np.errstate(all="ignore"):
        if len(expr.shape) == 1 and expr.shape[0] > _BLOCK and expr.args and not expr.random:
            value = np.empty(expr.shape)
            for start in range(0, len(value), _BLOCK):
                rows = slice(start, start + _BLOCK)
                value[rows] = evaluate_rows(order, memory, rows)
        else:
            value = evaluate_rows(order, memory, ..., lambda draw, args: draw(rng, shape, *args))
    return np.broadcast_to(np.asarray(value, np.float64), shape)


def evaluate_rows(order: list[Expr], memory: np.ndarray, rows: Any, draw: Callable[..., Any] | None = None) -> Any:
    """Some instances of an expression, given its `walk`. `draw` calls a random primitive on its arguments."""
    values: dict[Expr, Any] = {}
    # Whole columns may be large, so each is let go after its last use.
    last_user = {arg: node for node in order for arg in node.args} if rows is ... else {}
    for node in order:
        args = [values[arg] for arg in node.args]
        for arg in node.args if last_user else ():
            if last_user[arg] is node:
                values.pop(arg, None)
        if node.op in ("const", "load"):
            column = node.data[rows] if node.shape else node.data
            values[node] = column if node.op == "const" else memory[column]
        elif node.op == "pick":
            values[node] = memory[look_up(node.data, *args)]
        elif draw and PRIMITIVES[node.op].random:
            values[node] = draw(PRIMITIVES[node.op].numpy, args)
        else:
            values[node] = PRIMITIVES[node.op].numpy(*args)
    return values[order[-1]]


def picked_cells(node: Expr, column: np.ndarray) -> np.ndarray:
    """The cells that a random subscript reads, given the value of its column."""
    return look_up(node.data, node.args[0].data, column)


def look_up(table: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """The cells `table[row, column]`, and `NOWHERE` for a column out of range."""
    valid = (column >= 0) & (column < table.shape[1])
    return np.where(valid, table[row.astype(np.intp), np.where(valid, column, 0).astype(np.intp)], NOWHERE)
