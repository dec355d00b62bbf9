"""Computing the dear parts of a loop's expressions ahead, for a block of chunks at a time."""

from collections.abc import Callable, Sequence

from bugspy.algebra.expr import Expr
from bugspy.codegen import functions
from bugspy.codegen.arrange import wide_width
from bugspy.codegen.chunk import Chunk
from bugspy.codegen.ir import FLOAT, Function, Value
from bugspy.codegen.layout import Layout, Pattern
from bugspy.codegen.values import Formulas, is_dear, is_invariant

_MOST_SLOTS = 128
_MOST_BUFFERED = 1024  # slots times dear nodes: the buffers should fit in the first-level cache


def block_size(formulas: Formulas, roots: Sequence[Expr], layout: Layout) -> int | None:
    """How many slots to run at a time; None for all."""
    dear = sum(is_dear(node) and not is_invariant(node) for node in formulas.needed(roots))
    if not dear or layout.width == 1:
        return None
    return max(wide_width(), min(_MOST_SLOTS, _MOST_BUFFERED >> (dear - 1).bit_length()))


class Block:
    """At most `capacity` slots, from `start` to `end`. `buffers` holds the values of nodes computed ahead."""

    def __init__(self, formulas: Formulas, layout: Layout, start: Value, end: Value, capacity: int | None) -> None:
        self.formulas, self.layout = formulas, layout
        self.start, self.end, self.capacity = start, end, capacity
        self.code: Function = formulas.code
        self.buffers: dict[Expr, Value] = {}

    def each_chunk(self, body: Callable[..., Sequence[Value] | None], carried: Sequence[Value] = ()) -> list[Value]:
        """`carried = body(chunk, *carried)` for each chunk."""

        def step(start: Value, *carried: Value) -> Sequence[Value] | None:
            return body(Chunk(self.code, self.layout, start, self.end, self.buffers, self.start), *carried)

        if self.layout.aligned and self.layout.slots == self.layout.width:
            with self.code.scope():
                return list(step(self.start, *carried) or ())
        return self.code.loop(self.start, self.end, step, carried, self.layout.width)

    def prepare(self, roots: Sequence[Expr], later: Sequence[Expr] = ()) -> None:
        """Buffer the dear nodes under `roots`, and whatever on the way they or `later` will need."""
        while self.capacity and (ready := self._ready(roots)):
            self._buffer_operands(ready, [*roots, *later])
            for node in ready:
                self._call(node)

    def _pending(self, roots: Sequence[Expr], also_known: Sequence[Expr] = ()) -> list[Expr]:
        known = {*self.buffers, *also_known}
        nodes = self.formulas.needed(roots, lambda node: node in known or is_invariant(node))
        return [node for node in nodes if node not in self.buffers and not is_invariant(node)]

    def _ready(self, roots: Sequence[Expr]) -> list[Expr]:
        """The dear nodes that wait for no other."""
        waiting: dict[Expr, bool] = {}
        for node in self._pending(roots):
            waiting[node] = any(x in waiting and (waiting[x] or is_dear(x)) for x in self.formulas.operands(node))
        return [node for node, waits in waiting.items() if is_dear(node) and not waits]

    def _buffer_operands(self, ready: list[Expr], roots: list[Expr]) -> None:
        operands = [x for node in ready for x in self.formulas.operands(node) if x not in self.buffers]
        if not operands:
            return
        computed = dict.fromkeys(self._pending(operands))
        reused = [x for x in self._pending(roots, list(computed)) if x in computed and not self._is_at_hand(x)]
        buffers = {node: self._new_buffer() for node in (*operands, *reused)}

        def fill(chunk: Chunk) -> None:
            for node, buffer in buffers.items():
                chunk.place_in(buffer).store(self.formulas.number(node, chunk).splat(chunk.width))

        self.each_chunk(fill)
        if self._callee_width > self.layout.width:  # stray denormals in the spare lanes would be slow
            filled = (self.end - self.start + (self.layout.width - 1)) & -self.layout.width
            for node in operands:
                buffers[node].at(filled).store(self.code.constant(0.5, FLOAT, self.layout.width))
        self.buffers.update(buffers)

    def _is_at_hand(self, node: Expr) -> bool:
        """Whether reading it again costs no more than reading a buffer."""
        return node.op == "const" or (
            node.op == "load" and self.layout.access(node.data).pattern is not Pattern.SCATTERED
        )

    @property
    def _callee_width(self) -> int:
        width = self.layout.width
        return width if self.layout.size <= width or not self.layout.aligned else min(2 * width, wide_width())

    def _new_buffer(self) -> Value:
        assert self.capacity
        return self.code.scratch(self.capacity + self.layout.width)

    def _call(self, node: Expr) -> None:
        arrays = [self.buffers[x] for x in self.formulas.operands(node)]
        width = 1 if functions.is_scalar_only(node.op) else self._callee_width
        self.buffers[node] = self._new_buffer()
        callee = functions.over_arrays(node.op, functions.domain(node), len(arrays), width)
        self.code.invoke(callee, self.end - self.start, self.buffers[node], *arrays)
