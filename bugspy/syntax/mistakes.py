"""Explanations of syntax errors, in terms of the mistake that people make rather than of the grammar."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from lark import Token

from bugspy.errors import BugsError, Source, Span

_CLOSER = {"(": ")", "[": "]", "{": "}"}
_COMMENT = re.compile(r"#.*|/\*(?s:.*?)(?:\*/|\Z)")
_LEXEME = re.compile(r"[\w.]+|<-|%[^%\s]?%|[<>=!]=|\S")
_TARGET = r"[^\W\d_][\w.]*+\s*+(?:\[[^~{}\n]*?\])?\s*+"
_STARTS_STATEMENT = re.compile(rf"(?:[;\s]|#.*+)*+(for\s*\(|{_TARGET}~|(?:\w+\(\s*{_TARGET}\)\s*|{_TARGET})(?:<-|=))")

# What word processors and PDF files put in place of the plain characters.
_LOOKALIKES = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\u00ad", "-"),
    **dict.fromkeys("\u02dc\u223c\uff5e\u0303", "~"),
    **dict.fromkeys("\u00d7\u2217\u00b7\u22c5", "*"),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    **{"\u2190": "<-", "\u2264": "<=", "\u2265": ">=", "\u2260": "!=", "\u00f7": "/", "\uff0c": ","},
    **{"\uff08": "(", "\uff09": ")"},
}

# A pattern for the text from the fault onwards, what is wrong, and what to do.
_FOREIGN_SYNTAX = (
    (r"/\*", "This comment is never closed.", "End it with */."),
    (r"//|%\s", "A comment starts with #.", "Put # in its place."),
    (
        r"%%|%/%",
        "BUGS has no operator for remainders or whole division.",
        "Write a - b * trunc(a / b) for a %% b.",
    ),
    (r"&", "BUGS has no & operator.", "Write && for 'and'."),
    (r"\|", "BUGS has no | operator.", "Write || for 'or'."),
    (r"!(?!=)", "BUGS has no ! operator.", "Write (1 - x) for 'not x', or exp(logfact(n)) for a factorial."),
    (r"\$", "BUGS has no $: each column of the data is a variable.", "Use the column's own name."),
    (r"[\"']", "A model cannot hold quoted text.", "Code it as a number. The transpose of m is t(m)."),
    (r"_", "A name must start with a letter.", "Rename it."),
)


@dataclass(frozen=True)
class _Fault:
    """Where the parser stopped, and what it had read."""

    source: Source
    code: str  # the text with its comments blanked
    at: int
    tokens: list[Token]
    unclosed: list[Token]

    @property
    def found(self) -> str:
        lexeme = _LEXEME.match(self.source.text, self.at)
        return lexeme[0] if lexeme else ""

    @property
    def span(self) -> Span:
        if not self.found and self.tokens:
            return self.previous_span
        return Span(self.source, self.at, self.at + len(self.found))

    @property
    def previous_span(self) -> Span:
        return span_of(self.source, self.tokens[-1])

    @property
    def on_new_line(self) -> bool:
        return "\n" in self.source.text[self.previous_span.end : self.at]

    @property
    def inside(self) -> str:
        return str(self.unclosed[-1]) if self.unclosed else ""

    def back(self, count: int) -> str:
        """The token `count` places before the fault."""
        return str(self.tokens[-count]) if count <= len(self.tokens) else ""

    def just_closed(self) -> int | None:
        """If the last token is `)`, how many places before the fault its `(` stands."""
        depth = 0
        for count, token in enumerate(reversed(self.tokens), 1):
            depth += (token == ")") - (token == "(")
            if depth == 0:
                return count if count > 1 else None
        return None


def span_of(source: Source, token: Token) -> Span:
    return Span(source, token.start_pos or 0, token.end_pos or 0)


def blank_comments(text: str) -> str:
    """The text with spaces for its comments, so that every position stays as it was."""
    return _COMMENT.sub(lambda comment: blank(comment[0]), text)


def blank(text: str) -> str:
    """Spaces for everything but the line breaks."""
    return "\n".join([" " * len(line) for line in text.split("\n")])


def explain(source: Source, at: int, tokens: list[Token], unclosed: list[Token]) -> BugsError:
    """The error for a text whose parse stopped at position `at`, after `tokens`."""
    fault = _Fault(source, blank_comments(source.text), at, tokens, unclosed)
    return next(error for rule in _RULES if (error := rule(fault)))


def refuse_statements_outside(source: Source, tokens: list[Token]) -> None:
    """Text around the model is skipped, but skipping statements would quietly fit another model."""
    for k, token in enumerate(tokens):
        if token.type == "HEADER_WORD" and ("~" in token or re.match(r"for ?\(", " ".join(tokens[k : k + 2]))):
            raise BugsError(
                "This statement is outside the model's braces.",
                span_of(source, token),
                remedy="Put all the statements inside model { ... }.",
            )
    if tokens[-1].type != "TRAILER":
        return
    statement = _STARTS_STATEMENT.match(tokens[-1])
    if not statement:
        return
    trailer = blank_comments(tokens[-1])
    # `N <- 5` after the model may be data or R code; a ~ or a spare closing brace shows that it is not.
    first = trailer.partition("}")[0] if statement[1].endswith("(") else statement[1]
    if "~" in first or trailer.count("}") > trailer.count("{"):
        start = span_of(source, tokens[-1]).start
        raise BugsError(
            "This statement is outside the model's braces.",
            Span(source, start + statement.start(1), start + statement.end(1)),
            details=[f"The }} on line {span_of(source, tokens[-2]).line} ends the model."],
            remedy="Remove a spare } above, add a missing { after a for (...), or move the statement inside.",
        )


def pasted_character(source: Source, at: int) -> BugsError | None:
    """The error for a typographic character at a position, if one is there."""
    character = source.text[at : at + 1]
    if character not in _LOOKALIKES:
        return None
    plain, count = _LOOKALIKES[character], source.text.count(character)
    return BugsError(
        f"{character} ({unicodedata.name(character).lower()}) is not the plain character {plain}",
        Span(source, at, at + 1),
        details=["Word processors and PDF files make this swap."],
        remedy=f"Replace it with {plain}" + (f" in all {count} places." if count > 1 else " and save as plain text."),
    )


def _data_file(fault: _Fault) -> BugsError | None:
    """JSON, a list, an R dump or the heading of a table, where the model should be."""
    start = re.match(r"""\s*+([{\[]\s*+["{]|list\s*+\(|["`][\w.]++["`]\s*+<-|"?[\w.]++"?,)""", fault.code)
    if not start or "~" in fault.code:
        return None
    return BugsError(
        "This looks like data, not a model.",
        Span(fault.source, *start.span(1)),
        remedy="Name the model first and then the data, as in `bugspy run model.txt --data data.json`.",
    )


def _no_model(fault: _Fault) -> BugsError | None:
    if fault.found or fault.unclosed:
        return None
    if any(token.type == "DATA" for token in fault.tokens):
        return BugsError("There is a data block but no model.", fault.span, remedy="Add model { ... } after it.")
    return BugsError(
        "There is no model here: no { was found.",
        span_of(fault.source, fault.tokens[0]) if fault.tokens else Span(fault.source, 0, 0),
        remedy="Put the statements inside model { ... }.",
    )


def _pasted(fault: _Fault) -> BugsError | None:
    # The dash of an arrow or of an exponent comes just after the place where the parser stops.
    return pasted_character(fault.source, fault.at + (fault.found in ("<", "E", "e")))


def _control_flow(fault: _Fault) -> BugsError | None:
    opened = fault.just_closed()
    for count, words in ((opened + 1 if opened else 1, ("if", "while")), (1, ("if", "else", "while"))):
        if fault.back(count) in words:
            span = span_of(fault.source, fault.tokens[-count])
            if span.text == "while":
                return BugsError("BUGS has no while loop.", span, remedy="Use for (i in 1:N) with a fixed N.")
            return BugsError(
                "BUGS has no if statement: each node is defined once, by one statement.",
                span,
                remedy="Write x <- ifelse(condition, a, b), or multiply by step() or equals().",
            )
    return None


def _loop_heading(fault: _Fault) -> BugsError | None:
    opened = fault.just_closed()
    if opened and fault.back(opened + 1) == "for":
        return BugsError(
            "The body of a loop needs braces, even around one statement.",
            span_of(fault.source, fault.tokens[-opened - 1]),
            remedy="Write for (i in 1:N) { ... }.",
        )
    in_heading = fault.inside == "(" and any(
        a.type == "FOR" and b is fault.unclosed[-1] for a, b in zip(fault.tokens, fault.tokens[1:], strict=False)
    )
    misspelt = fault.back(1).lower() == "for" or (fault.found == "in" and fault.back(2) == "(")
    if misspelt or (in_heading and fault.found != "{"):
        return BugsError(
            "This is not a loop heading that BUGS knows.", fault.span, remedy="Write for (i in 1:N) { ... }."
        )
    return None


def _foreign_syntax(fault: _Fault) -> BugsError | None:
    for pattern, message, remedy in _FOREIGN_SYNTAX:
        at = fault.at - (fault.back(1) == "/" and fault.found == "/")
        if match := re.compile(pattern).match(fault.source.text, at):
            return BugsError(message, Span(fault.source, *match.span()), remedy=remedy)
    if fault.found == "[" and fault.back(1) in ("]", ")", "["):
        return BugsError(
            "Only a name can take subscripts, all in one pair of brackets.",
            fault.span,
            remedy="Write m[i, j]. To subscript a result, first give it a name with <-.",
        )
    if fault.found == "=" and fault.inside in ("(", "[") and _closes_later(fault):
        return BugsError(
            "= cannot stand inside brackets.",
            fault.span,
            remedy="Give arguments by position, without names, as in dnorm(0, 0.01). To compare, write ==.",
        )
    return None


def _closes_later(fault: _Fault) -> bool:
    """Whether the innermost open bracket is closed before another statement starts."""
    depth = 0
    for match in re.compile(r"[][(){}~]|<-").finditer(fault.code, fault.at):
        if match[0] in "([":
            depth += 1
        elif match[0] in ")]" and depth:
            depth -= 1
        elif match[0] != "<-" or match.start() > fault.at:
            return match[0] == _CLOSER[fault.inside]
    return False


def _unclosed_bracket(fault: _Fault) -> BugsError | None:
    if fault.inside not in ("(", "[") or _closes_later(fault):
        return None
    closer = _CLOSER[fault.inside]
    stopped = f"{fault.found} on line {fault.span.line}" if fault.found else "the end of the text"
    return BugsError(
        f"This {fault.inside} is never closed.",
        span_of(fault.source, fault.unclosed[-1]),
        details=[f"It is still open at {stopped}."],
        remedy=f"Add the missing {closer}.",
    )


def _outdented_brace(fault: _Fault) -> Token | None:
    """The first { whose partner is indented less than its own line, and so was meant for an outer one."""
    lines = fault.code.expandtabs(4).split("\n")

    def indent(token: Token) -> int:
        line = lines[(token.line or 1) - 1]
        return len(line) - len(line.lstrip())

    stack = []
    for token in fault.tokens:
        if token.type == "LBRACE":
            stack.append(token)
        elif token.type == "RBRACE" and indent(token) < indent(opening := stack.pop()):
            return opening
    return None


def _unclosed_brace(fault: _Fault) -> BugsError | None:
    """Without its last brace, a model runs on into whatever follows: data, headings or R code."""
    braces = [token for token in fault.unclosed if token == "{"]
    if not braces or fault.code.count("}", fault.at) - fault.code.count("{", fault.at) >= len(braces):
        return None
    outdented = _outdented_brace(fault)
    line = fault.code[fault.code.rfind("\n", 0, fault.at) + 1 : fault.at + 1]
    past_the_end = re.match(r"""\s*(list\s*\(|["'])""", line) or (outdented and "}" not in fault.code[fault.at :])
    if not past_the_end and (fault.found or fault.inside != "{"):
        return None
    return BugsError(
        "This { is never closed.",
        span_of(fault.source, outdented or braces[-1]),
        remedy="Add } after the block's last statement.",
    )


def _wrong_relation(fault: _Fault) -> BugsError | None:
    opened = fault.just_closed()
    before_call = fault.back(opened + 2) if opened else ""
    if "~" in (fault.back(1), fault.back(2)) or (before_call == "~" and fault.found in tuple("+-*/^")):
        return BugsError(
            "~ must be followed by one distribution with its arguments, such as dnorm(mu, tau).",
            fault.previous_span if fault.on_new_line else fault.span,
            remedy="To compute a value, write <- instead of ~. Arithmetic belongs inside the arguments.",
        )
    if fault.found == "~" and opened:
        return BugsError(
            "A function cannot stand on the left of ~.",
            fault.span,
            remedy="Use two statements, such as logit(p) <- z and z ~ dnorm(mu, tau), or transform the data.",
        )
    if fault.found in ("<-", "=", "~"):
        return _second_relation_sign(fault)
    return None


def _second_relation_sign(fault: _Fault) -> BugsError:
    if fault.inside != "{" and fault.found == "<-":
        return BugsError("<- is the assignment arrow.", fault.span, remedy="To compare with a negative, write < -.")
    line_start = fault.code.rfind("\n", 0, fault.at) + 1
    earlier = [token for token in fault.tokens if (token.start_pos or 0) < line_start]
    if earlier and earlier[-1].type in ("SIGN", "TIMES", "POWER", "MATMUL", "_ASSIGN"):
        return BugsError(
            f"The statement is unfinished: nothing follows {earlier[-1]}.",
            span_of(fault.source, earlier[-1]),
            remedy="Complete the expression, or remove the operator.",
        )
    return BugsError(
        f"{fault.found} is out of place: a statement has one variable on the left and one <- or ~.",
        fault.span,
        remedy="Write x <- expression to compute a value, or x ~ distribution(...) for a random one.",
    )


def _bounds(fault: _Fault) -> BugsError | None:
    for kind, opening in zip(fault.tokens, fault.tokens[1:], strict=False):
        if not fault.unclosed or opening is not fault.unclosed[-1]:
            continue
        if kind.type == "NAME" and kind in ("T", "C", "I"):
            return BugsError(
                f"{kind}(,) can only follow a distribution after ~.",
                span_of(fault.source, kind),
                remedy="Write y ~ dnorm(mu, tau) T(lower, upper), with ~ in place of <- or =.",
            )
        if kind.type == "BOUND":
            return BugsError(
                f"{kind}() takes two limits and one comma.",
                fault.span,
                remedy=f"Leave a limit blank to omit it, as in {kind}(0,).",
            )
    return None


def _anything_else(fault: _Fault) -> BugsError:
    found, previous = fault.found, fault.back(1)
    if not found:
        return BugsError("The text ends in the middle of a statement.", fault.span)
    if found in (")", "]", "}") and _CLOSER.get(fault.inside) != found:
        return BugsError(f"This {found} closes nothing.", fault.span, remedy="Remove it, or add its partner.")
    if not found.isprintable() or found == "\ufffd":
        return BugsError(
            f"The character U+{ord(found[0]):04X} cannot stand in a model.",
            fault.span,
            remedy="Retype it, and save the file as UTF-8 text.",
        )
    if not fault.tokens:
        return BugsError(f"A model cannot start with {found}.", fault.span)
    after_value = fault.tokens[-1].type in ("NAME", "NUMBER", "RPAR", "RSQB")
    if not after_value and previous not in ("{", "}", ";"):
        return BugsError(f'A value is missing between "{previous}" and "{found}".', fault.span)
    # In `mu <- 2 x`, the parser takes x for the start of the next statement.
    if fault.inside == "{" and fault.tokens[-1].type == "NAME" and fault.on_new_line:
        return BugsError(
            f"{previous} is neither a statement nor part of one.",
            fault.previous_span,
            remedy="Add the operator before it, such as *, or # if it is a comment.",
        )
    starts_value = found[0].isalnum() or found[0] in "(."
    if after_value and starts_value and fault.inside != "{":
        return BugsError(
            f"Something is missing before {found}.",
            fault.span,
            remedy="Add a comma or an operator such as *.",
        )
    return BugsError(
        f'"{found}" cannot follow "{previous}" here.',
        fault.previous_span if after_value and fault.on_new_line else fault.span,
        remedy="A statement is x <- expression or x ~ distribution(...). Write every product with *.",
    )


_RULES: tuple[Callable[[_Fault], BugsError | None], ...] = (
    _data_file,
    _no_model,
    _unclosed_brace,
    _pasted,
    _control_flow,
    _loop_heading,
    _foreign_syntax,
    _unclosed_bracket,
    _bounds,
    _wrong_relation,
    _anything_else,
)
