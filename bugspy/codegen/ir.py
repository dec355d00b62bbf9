"""LLVM functions written as text, from typed values that overload Python's operators.

No optimiser runs on the result. Repeated instructions are shared as they are written, and control flow is
given its phi nodes here.
"""

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

FLOAT, LONG, INT, BYTE, TRUTH, POINTER = "double", "i64", "i32", "i8", "i1", "ptr"
_BYTES = {FLOAT: 8, LONG: 8, INT: 4, BYTE: 1, POINTER: 8}


def bits_of(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


def type_name(kind: str, width: int) -> str:
    return kind if width == 1 else f"<{width} x {kind}>"


class Value:
    """A scalar or a vector. Python numbers and scalars broadcast; comparisons are false on NaN."""

    __slots__ = ("code", "kind", "name", "type", "width")

    def __init__(self, code: "Function", name: str, kind: str, width: int = 1) -> None:
        self.code, self.name, self.kind, self.width = code, name, kind, width
        self.type = type_name(kind, width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def binary(self, operation: str, other: Any, kind: str | None = None) -> "Value":
        a, b = self.code.alike(self, other)
        return self.code.pure(f"{operation} {a}, {b.name}", kind or a.kind, a.width)

    def _either(self, floating: str, whole: str, other: Any, kind: str | None = None) -> "Value":
        return self.binary(floating if self.kind == FLOAT else whole, other, kind)

    def __add__(self, other: Any) -> "Value":
        return self._either("fadd contract", "add", other)

    def __sub__(self, other: Any) -> "Value":
        return self._either("fsub contract", "sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self._either("fmul contract", "mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self._either("fdiv", "udiv", other)

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Value":
        return self.like(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Value":
        return self.code.pure(f"fneg {self}", FLOAT, self.width)

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    def __lt__(self, other: Any) -> "Value":
        return self._either("fcmp olt", "icmp slt", other, TRUTH)

    def __le__(self, other: Any) -> "Value":
        return self._either("fcmp ole", "icmp sle", other, TRUTH)

    def __gt__(self, other: Any) -> "Value":
        return self._either("fcmp ogt", "icmp sgt", other, TRUTH)

    def __ge__(self, other: Any) -> "Value":
        return self._either("fcmp oge", "icmp sge", other, TRUTH)

    def equals(self, other: Any) -> "Value":
        return self._either("fcmp oeq", "icmp eq", other, TRUTH)

    def differs(self, other: Any) -> "Value":
        """The opposite of `equals`, so true on NaN."""
        return self._either("fcmp une", "icmp ne", other, TRUTH)

    def __and__(self, other: Any) -> "Value":
        return self.binary("and", other)

    def __or__(self, other: Any) -> "Value":
        return self.binary("or", other)

    def __invert__(self) -> "Value":
        return self.binary("xor", 1)

    def __lshift__(self, count: int) -> "Value":
        return self.binary("shl", count)

    def __rshift__(self, count: int) -> "Value":
        return self.binary("lshr", count)

    def like(self, number: float) -> "Value":
        return self.code.constant(number, self.kind, self.width)

    def cast(self, operation: str, kind: str) -> "Value":
        return self.code.pure(f"{operation} {self} to {type_name(kind, self.width)}", kind, self.width)

    def intrinsic(self, name: str, *others: Any) -> "Value":
        """One of LLVM's functions whose arguments and result have one type."""
        args = self.code.alike(self, *others)
        first = args[0]
        suffix = (f"v{first.width}" if first.width > 1 else "") + first.kind.replace(FLOAT, "f64")
        callee = f"{first.type} @llvm.{name}.{suffix}"
        self.code.declarations.add(f"declare {callee}({', '.join(a.type for a in args)})")
        return self.code.pure(f"call {callee}({', '.join(map(str, args))})", first.kind, first.width)

    def choose(self, yes: Any, no: Any) -> "Value":
        """`yes` in the lanes where this truth value holds, and `no` in the others."""
        if not isinstance(yes, Value) and not isinstance(no, Value):
            yes = self.code.constant(yes)
        a, b = self.code.alike(yes, no, width=self.width)
        return self.code.pure(f"select {self.splat(a.width)}, {a}, {b}", a.kind, a.width)

    def splat(self, width: int) -> "Value":
        if width == self.width:
            return self
        if not self.name.startswith("%"):
            return Value(self.code, f"splat ({self})", self.kind, width)
        return self.code.pack([self], width).shuffle([0] * width)

    def shuffle(self, lanes: Sequence[int]) -> "Value":
        if len(lanes) == 1:
            return self.lane(lanes[0])
        order = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.code.pure(f"shufflevector {self}, {self.type} poison, {order}", self.kind, len(lanes))

    def lane(self, lane: int) -> "Value":
        return self if self.width == 1 else self.code.pure(f"extractelement {self}, i32 {lane}", self.kind)

    def total(self, width: int = 1) -> "Value":
        """The sum of the lanes in a fixed order, or partial sums in a narrower vector."""
        if self.width == width:
            return self
        half = self.width // 2
        return (self.shuffle(range(half)) + self.shuffle(range(half, self.width))).total(width)

    def any(self) -> "Value":
        if self.width == 1:
            return self
        return self.code.pure(f"bitcast {self} to i{self.width}", f"i{self.width}").differs(0)

    def at(self, index: "Value | int", kind: str = FLOAT) -> "Value":
        """This pointer, advanced by `index` elements."""
        offset = index if isinstance(index, Value) else f"i64 {index}"
        return self.code.pure(f"getelementptr {kind}, {self}, {offset}", POINTER)

    def load(self, kind: str = FLOAT, width: int = 1) -> "Value":
        return self.code.fresh(f"load {type_name(kind, width)}, {self}, align {_BYTES[kind]}", kind, width)

    def update(self, change: Callable[["Value"], "Value"], width: int) -> None:
        """Load, change and store. Unless the load is volatile, LLVM makes a masked store, slow on AMD."""
        self.store(change(self.code.fresh(f"load volatile {type_name(FLOAT, width)}, {self}, align 8", FLOAT, width)))

    def fetch(self, kind: str = FLOAT, width: int = 1) -> "Value":
        """A load from memory that never changes."""
        text = f"load {type_name(kind, width)}, {self}, align {_BYTES[kind]}, !invariant.load !{{}}"
        return self.code.pure(text, kind, width)

    def store(self, value: "Value") -> None:
        self.code.lines.append(f"store {value}, {self}, align {_BYTES[value.kind]}")

    def watch(self) -> "Value":
        """An integer that other threads write."""
        return self.code.fresh(f"load atomic i64, {self} acquire, align 8", LONG)

    def atomic(self, operation: str, operand: "Value | int") -> "Value":
        """Change an integer that threads share, and give what it was."""
        text = operand if isinstance(operand, Value) else f"i64 {operand}"
        return self.code.fresh(f"atomicrmw {operation} {self}, {text} acq_rel", LONG)

    def call(self, args: Sequence["Value"]) -> None:
        self.code.lines.append(f"call void {self.name}({', '.join(map(str, args))})")

    def result(self, kind: str, args: Sequence["Value"]) -> "Value":
        """What the C function at this address returns."""
        return self.code.fresh(f"call {kind} {self.name}({', '.join(map(str, args))})", kind)


class Function:
    """The text of `void (int64 *arguments, double *memory, bitgen_t *rng, ...)`, and its run-time arguments.

    Argument 0 is the function's own address. `owned` keeps alive whatever the others point at.
    """

    def __init__(self, *parameters: str) -> None:
        self.parameters = [Value(self, f"%p{k}", kind) for k, kind in enumerate(parameters)]
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.arguments: list[Any] = [0]  # integers, or the functions and procedures that it calls
        self.owned: list[Any] = []
        self.parts = 1  # that threads can run side by side; see `split`
        self.known: dict[Any, Any] = {}  # what has been computed on every path to this point
        self.table, self.memory, self.rng = (Value(self, f"%{n}", POINTER) for n in ("table", "memory", "rng"))
        self._slots: dict[int, int] = {}
        self._stack: list[str] = []
        self._block = "entry"
        self._names = 0

    def text(self) -> str:
        """All that follows the function's name."""
        body = "\n".join([*self._stack, *self.lines])
        parameters = ", ".join(map(str, [self.table, self.memory, self.rng, *self.parameters]))
        return f"({parameters}) nounwind #0 {{\nentry:\n{body}\nret void\n}}"

    def _name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def fresh(self, instruction: str, kind: str, width: int = 1) -> Value:
        value = Value(self, self._name("%v"), kind, width)
        self.lines.append(f"{value.name} = {instruction}")
        return value

    def pure(self, instruction: str, kind: str, width: int = 1) -> Value:
        value: Value | None = self.known.get(instruction)
        if value is None:
            value = self.known[instruction] = self.fresh(instruction, kind, width)
        return value

    def constant(self, number: float, kind: str = FLOAT, width: int = 1) -> Value:
        text = f"0x{bits_of(number) % 2**64:016X}" if kind == FLOAT else str(int(number))
        return Value(self, text if width == 1 else f"splat ({kind} {text})", kind, width)

    def lane_numbers(self, width: int) -> Value:
        return Value(self, f"<{', '.join(f'i64 {lane}' for lane in range(width))}>", LONG, width)

    def alike(self, *items: Any, width: int = 1) -> list[Value]:
        """Values and Python numbers in one type."""
        for item in items:
            if isinstance(item, Value):
                kind, width = item.kind, max(width, item.width)
        return [x.splat(width) if isinstance(x, Value) else self.constant(x, kind, width) for x in items]

    def pack(self, lanes: Sequence[Value], width: int | None = None) -> Value:
        width = width or len(lanes)
        if width == 1:
            return lanes[0]
        vector = Value(self, "poison", lanes[0].kind, width)
        for number, lane in enumerate(lanes):
            vector = self.pure(f"insertelement {vector}, {lane}, i32 {number}", lane.kind, width)
        return vector

    def argument(self, content: Any, kind: str = LONG) -> Value:
        """A number or an address that the text does not depend on."""
        self.arguments.append(bits_of(content) if kind == FLOAT else content)
        return self.table.at(len(self.arguments) - 1).fetch(kind)

    def array(self, array: np.ndarray) -> Value:
        """A pointer to a contiguous array."""
        if id(array) not in self._slots:
            self._slots[id(array)] = len(self.arguments)
            self.arguments.append(array.ctypes.data)
            self.owned.append(array)
        return self.table.at(self._slots[id(array)]).fetch(POINTER)

    def invoke(self, callee: Any, *args: Value) -> None:
        """Run another function, or a procedure, on the same chain."""
        table = self.argument(callee, POINTER)
        table.fetch(POINTER).call([table, self.memory, self.rng, *args])

    def scratch(self, doubles: int) -> Value:
        """A pointer to space on the stack."""
        name = self._name("%v")
        self._stack.append(f"{name} = alloca [{doubles} x double], align 32")
        return Value(self, name, POINTER)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What is computed inside is forgotten afterwards."""
        outer, self.known = self.known, dict(self.known)
        yield
        self.known = outer

    def _enter(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self._block = block

    def when(
        self,
        test: Value,
        body: Callable[[], Sequence[Value] | None],
        otherwise: Sequence[Value] | None = None,
        *,
        rare: bool = False,
    ) -> list[Value]:
        """The results of `body` if `test` holds. If not they are `otherwise`, or undefined."""
        before, inside, after = self._block, self._name("then"), self._name("join")
        odds = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.lines.append(f"br {test}, label %{inside}, label %{after}{odds}")
        self._enter(inside)
        with self.scope():
            results = body() or ()
        last = self._block
        self.lines.append(f"br label %{after}")
        self._enter(after)
        others = [v.name for v in otherwise] if otherwise else ["undef"] * len(results)
        return [
            self.fresh(f"phi {v.type} [{v.name}, %{last}], [{other}, %{before}]", v.kind, v.width)
            for v, other in zip(results, others, strict=True)
        ]

    def repeat(self, body: Callable[[], Value]) -> None:
        """Run `body` until it gives false."""
        head, after = self._name("loop"), self._name("done")
        self.lines.append(f"br label %{head}")
        self._enter(head)
        self.lines.append(f"br {body()}, label %{head}, label %{after}")
        self._enter(after)

    def loop(
        self,
        start: Value,
        stop: Value,
        body: Callable[..., Sequence[Value] | None],
        carried: Sequence[Value] = (),
        step: int = 1,
    ) -> list[Value]:
        """`carried = body(i, *carried)` for each `i` of a range that is not empty."""
        before, head, after = self._block, self._name("loop"), self._name("done")
        self.lines.append(f"br label %{head}")
        self._enter(head)
        place, initial = len(self.lines), [start, *carried]
        current = [self.fresh("phi", v.kind, v.width) for v in initial]
        with self.scope():
            following = [*(body(*current) or ())]
        # Freezing hides the counter from loop strength reduction, which takes long and gains nothing here.
        following.insert(0, self.fresh(f"freeze {current[0] + step}", LONG))
        more = following[0] < stop
        for k, (v, first, later) in enumerate(zip(current, initial, following, strict=True)):
            self.lines[place + k] += f" {v.type} [{first.name}, %{before}], [{later.name}, %{self._block}]"
        self.lines.append(f"br {more}, label %{head}, label %{after}")
        self._enter(after)
        return following[1:]
