"""Model text to syntax tree."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from lark import Lark, Token, UnexpectedInput

from bugspy.errors import Source, Span
from bugspy.syntax import mistakes
from bugspy.syntax.builder import build, too_deep
from bugspy.syntax.tree import MAX_DEPTH, Program

_PACKAGE = Path(__file__).resolve().parents[1]
_OPENING = frozenset({"LPAR", "LSQB", "LBRACE"})
_CLOSING = frozenset({"RPAR", "RSQB", "RBRACE"})


@cache
def _lark() -> Lark:
    # A wheel holds the grammar inside the package; a checkout holds it beside the package.
    folder = _PACKAGE / "grammar" if (_PACKAGE / "grammar").is_dir() else _PACKAGE.parent / "grammar"
    return Lark((folder / "bugs.lark").read_text(encoding="utf-8"), parser="lalr")


def parse(source: Source) -> Program:
    """The tree of a model, or a `BugsError` that explains the first fault in its text."""
    parser = _lark().parse_interactive(source.text)
    tokens: list[Token] = []
    unclosed: list[Token] = []
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):
            parser.feed_token(token)
            tokens.append(token)
            if token.type in _OPENING:
                unclosed.append(token)
                if len(unclosed) > MAX_DEPTH:
                    raise too_deep(mistakes.span_of(source, token))
            elif token.type in _CLOSING:
                unclosed.pop()
    except UnexpectedInput as error:
        raise mistakes.explain(source, error.pos_in_stream or 0, tokens, unclosed) from None
    try:
        parsed = parser.feed_eof()
    except UnexpectedInput:
        raise mistakes.explain(source, len(source.text), tokens, unclosed) from None
    mistakes.refuse_statements_outside(source, tokens)
    return replace(build(parsed, source), spellings=tuple(_spellings(source, tokens)))


def _spellings(source: Source, tokens: list[Token]) -> Iterator[tuple[str, str, Span]]:
    """What the text says about its dialect that the tree forgets."""
    if equals := next((t for t in tokens if t.type == "_ASSIGN" and t == "="), None):
        yield "jags", "= for <-", mistakes.span_of(source, equals)
    header = [t for t in tokens if t.type == "HEADER_WORD"]
    words = " ".join(header).replace("\ufeff", "")
    if re.fullmatch(r"(?i:model)( ?;| [\w.]+ ?;?)|MODEL|Model", words):
        yield "winbugs", f'the heading "{words}"', mistakes.span_of(source, header[0])
    end = 0
    for token in tokens:
        between = source.text[end : token.start_pos]
        if "/*" in between and (comment := re.match(r"(?:\s|#.*+)*+(/\*)", between)):
            yield "jags", "a /* */ comment", Span(source, end + comment.start(1), end + comment.end(1))
            return
        end = token.end_pos or 0
