"""Values written in R or S-Plus notation. They are read as data and never run as code."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from bugspy.data import rcalls
from bugspy.data.dataset import MAX_GENERATED, Array, Contents, warn
from bugspy.data.rcalls import Argument, RList
from bugspy.data.values import add_variable
from bugspy.errors import BugsError, Source, Span, did_you_mean
from bugspy.syntax.mistakes import pasted_character
from bugspy.syntax.tree import MAX_DEPTH

_SPACE = re.compile(r"(?:[\s\ufeff]++|#.*+)*+")
_QUOTED = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|`[^`\n]*+`"""
_WORD = r"(?:[^\W\d]|\.(?!\d))[\w.]*+"
NAME = re.compile(rf"{_WORD}|{_QUOTED}")
_NUMBER = re.compile(r"(?:0[xX][0-9a-fA-F.]+(?:p[-+]?[0-9]+)?|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?")
_COMMENTED_RUN = re.compile(r"""(?:[^()#"']++|#.*+)*+""")
_TEXT_RUN = re.compile(r'(?:\s*+(?:"[^"\\]*+"|NA)\s*+(?:,|(?=\))))++(?=\))')
_CONSTANTS = {
    **dict.fromkeys(("NA_integer_", "NA_real_", "NA_character_", "NA", "NaN"), math.nan),
    **{"TRUE": 1.0, "FALSE": 0.0, "T": 1.0, "F": 0.0, "Inf": math.inf},
}
_SPELT_OUT = {"NA_integer_": "nan", "NA_real_": "nan", "NA": "nan", "TRUE": "1", "FALSE": "0", "L": " "}
# Whole numbers are parsed about twice as fast as decimals. But asked for one, an earlier numpy reads 1e-4 as 0.
_TRY_INTEGERS = np.lib.NumpyVersion(np.__version__) >= "2.3.0"
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U(000[0-9a-fA-F]{5})|(.))")


def read_numbers(text: str, delimiter: str | None) -> Array | None:
    """A row of numbers for each line of the text, at compiled speed; None if it holds anything else."""
    for word, number in _SPELT_OUT.items():
        # Looking for one character is many times faster than looking for a word.
        if word[0] in text:
            text = text.replace(word, number)
    if not text or text.isspace():
        return None
    lines = text.split("\n")
    for dtype in (np.int32, np.float64) if _TRY_INTEGERS and "." not in text and "n" not in text else (np.float64,):
        with suppress(ValueError):
            rows = np.loadtxt(lines, dtype, delimiter=delimiter, comments=None, ndmin=2)
            return rows.astype(np.float64, copy=False)
    return None


class Reader:
    """A cursor over R text. `array_order` settles matrices whose order the text leaves open."""

    def __init__(self, source: Source, at: int = 0, array_order: str | None = None) -> None:
        self.source, self.text, self.at = source, source.text, at
        self.array_order = array_order
        self.variable = ""  # the name being read, for messages
        self.in_dump = False
        self.open_calls: list[str] = []
        self.written_by_r = False
        self._generated = 0.0

    def fail(self, message: str, at: int | None = None, remedy: str | None = None) -> BugsError:
        at = max(0, min(self.at if at is None else at, len(self.text.rstrip()) - 1))
        prefix = f"In the value of {self.variable}: " if self.variable else ""
        message = prefix + message if prefix else message[0].upper() + message[1:]
        return pasted_character(self.source, at) or BugsError(message, Span(self.source, at, at + 1), remedy=remedy)

    def generate(self, count: float) -> int:
        """Account for values that the text asks for without writing them out."""
        self._generated += count
        if not self._generated <= MAX_GENERATED:
            raise self.fail(f"this makes {count:,.0f} values; a file may make at most {MAX_GENERATED:,}.", self.at - 1)
        return int(count)

    def peek(self) -> str:
        """The next character that is not space or comment, moving up to it."""
        self.at = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
        return self.text[self.at : self.at + 1]

    def take(self, symbol: str) -> bool:
        found = self.peek() == symbol[0] and self.text.startswith(symbol, self.at)
        self.at += len(symbol) * found
        return found

    def name_before(self, *symbols: str) -> str | None:
        """Take a name and one of the symbols, if that is what comes next."""
        self.peek()
        start = self.at
        if name := NAME.match(self.text, start):
            self.at = name.end()
            if any(self.take(symbol) for symbol in symbols):
                return _unquoted(name[0])
        self.at = start
        return None

    def value(self) -> Any:
        """An array of numbers or of objects (text), a `Text` factor, an `RList`, or None for NULL."""
        first = self._signed()
        if not self.take(":"):
            return first
        self.written_by_r = True
        low, high = rcalls.number(self, first), rcalls.number(self, self._signed())
        count = self.generate(np.floor(abs(high - low)) + 1)
        return low + math.copysign(1, high - low) * np.arange(count, dtype=np.float64)

    def _signed(self) -> Any:
        negative = self.take("-") or self.take("\u2212")
        if not negative:
            self.take("+")
        value = self._atom()
        return -rcalls.numbers(self, value) if negative else value

    def _atom(self) -> Any:
        following = self.peek()
        start = self.at
        if number := _NUMBER.match(self.text, start):
            self.at = number.end()
            self.written_by_r |= number[0].endswith("L")
            digits = number[0].removesuffix("L")
            try:
                return np.array(float.fromhex(digits) if digits[1:2] in ("x", "X") else float(digits))
            except (ValueError, OverflowError):
                raise self.fail(f"{digits} is not a number.", start) from None
        name = NAME.match(self.text, start)
        if name is None:
            if following in (",", ")"):
                raise self.fail("a value is missing here.", remedy="Write NA for a missing value.")
            if following in ('"', "'"):
                raise self.fail("this quotation mark is never closed.")
            raise self.fail(f"{following} cannot start a value." if following else "the text ends too soon.")
        self.at = name.end()
        if following in "\"'":
            return np.array(_unquoted(name[0]), dtype=object)
        if name[0] in _CONSTANTS:
            return np.array(_CONSTANTS[name[0]])
        if name[0] == "NULL":
            return None
        if self.take("("):
            return self._call(name[0], start)
        raise self.fail(
            f"{name[0]} is not a value.",
            start,
            did_you_mean(name[0], ["NA", "TRUE", "FALSE"]) or "Write the numbers out; put text in quotes.",
        )

    def _call(self, function: str, start: int) -> Any:
        if function == "c" and (plain := self._plain_vector()) is not None:
            return plain
        if function not in rcalls.FUNCTIONS:
            raise self.fail(
                f"{function}() is R code, which a data file cannot run.",
                start,
                did_you_mean(function, rcalls.FUNCTIONS) or "Run it in R and save the result with dump() or saveRDS().",
            )
        if len(self.open_calls) >= MAX_DEPTH:
            raise self.fail(f"brackets are nested more than {MAX_DEPTH} deep.", start)
        self.open_calls.append(function)
        arguments = self._arguments(function, start)
        self.open_calls.pop()
        return rcalls.apply(self, function, arguments, start)

    def _plain_vector(self) -> Any:
        """The rest of a `c(...)` that holds only numbers or only text, without a Python step per value."""
        if self.peek() == '"' and (run := _TEXT_RUN.match(self.text, self.at)):
            self.at = run.end() + 1
            return np.array(re.findall(r'"([^"]*)"|NA', run[0]), dtype=object)
        end = self.text.find(")", self.at)
        inside = self.text[self.at : max(end, self.at)]
        if "#" in inside:
            end = _COMMENTED_RUN.match(self.text, self.at).end()  # type: ignore[union-attr]
            inside = re.sub("#.*", "", self.text[self.at : end])
        if not self.text.startswith(")", end):
            return None
        values = read_numbers(inside.replace("\n", " ").rstrip().removesuffix(","), ",")
        if values is None:
            return None
        self.written_by_r |= "L" in inside
        self.at = end + 1
        return values[0]

    def _arguments(self, function: str, start: int) -> list[Argument]:
        arguments: list[Argument] = []
        names_variables = function in ("list", "data.frame") and "structure" not in self.open_calls[1:]
        outer = self.variable
        while not self.take(")"):
            name = self.name_before("=")
            if name and names_variables:
                self.variable = name
            elif name and function == "c" and self.open_calls[0] == "list" and arguments and not arguments[0].name:
                raise self._unclosed(function, start)
            self.peek()
            at = self.at
            arguments.append(Argument(name, self.value(), Span(self.source, at, self.at)))
            if not self.take(",") and self.peek() != ")":
                if not self.peek() or (self.in_dump and self.name_before("<-")):
                    self.variable = outer
                    raise self._unclosed(function, start)
                raise self.fail(
                    f"a comma or ) must come before {self.peek()}",
                    remedy="Separate values with commas. A data file holds plain values, without arithmetic.",
                )
        self.variable = outer
        return arguments

    def _unclosed(self, function: str, start: int) -> BugsError:
        return self.fail(f"this {function}( is never closed.", start, "Add the missing ).")


def _unquoted(word: str) -> str:
    if word[0] not in "\"'`":
        return word
    spaces = {"n": "\n", "r": "\r", "t": "\t"}
    return _ESCAPE.sub(lambda m: spaces.get(m[3], m[3]) or chr(int(m[1] or m[2], 16)), word[1:-1])


def read_list(source: Source, at: int, origin: str, array_order: str | None) -> tuple[list[Contents], int]:
    """The `list(...)` at a position, and where it ends. A list of unnamed lists gives one entry for each."""
    reader = Reader(source, at, array_order)
    value = reader.value()
    if not isinstance(value, RList):
        raise reader.fail("this is not a list of named values.", at, "Write list(N = 3, y = c(1, 2, 3)).")
    hint = None if reader.written_by_r else "winbugs"
    return _split(value, Contents(origin, dialect_hint=hint)), reader.at


def read_dump(source: Source, at: int, array_order: str | None) -> list[Contents]:
    """A file of `name <- value` statements, as R's `dump` writes."""
    reader = Reader(source, at, array_order)
    reader.in_dump = True
    statements: list[Argument] = []
    while reader.peek():
        if reader.take(";"):
            continue
        reader.variable, start = "", reader.at
        name = reader.name_before("<-", "=")
        if name is None:
            raise reader.fail(
                "this is not of the form name <- value.",
                remedy="A data file holds plain values. Run other code in R and save the result with dump().",
            )
        reader.variable = name
        statements.append(Argument(name, reader.value(), Span(source, start, reader.at)))
    whole = statements[0].value if len(statements) == 1 and isinstance(statements[0].value, RList) else None
    return _split(whole or RList(statements), Contents(source.name, dialect_hint="jags"))


def _split(value: RList, contents: Contents) -> list[Contents]:
    if value.items and all(not item.name and isinstance(item.value, RList) for item in value.items):
        origins = (f"list {k} of {contents.origin}" for k in range(1, len(value.items) + 1))
        return [_flatten(item.value, Contents(o)) for item, o in zip(value.items, origins, strict=True)]
    return [_flatten(value, contents)]


def _flatten(value: RList, contents: Contents) -> Contents:
    """Each named item is a variable, and so is each item of an inner list or data frame."""
    for name, item, span in value.items:
        if isinstance(item, RList):
            _flatten(item, contents)
        elif not name:
            raise BugsError("This value has no name.", span, remedy="Write name = value, and vectors as c(1, 2, 3).")
        elif item is None:
            warn(f"{name} is NULL, so it is left out.", span)
        else:
            add_variable(contents, name, item)
    return contents
