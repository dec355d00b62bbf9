"""Syntax errors: the exact messages are kept in messages.txt. Run this file to write that again."""

import random
import re
from pathlib import Path

from bugspy.errors import BugsError, Source
from bugspy.syntax import choose_dialect, parse, read_colons, show
from tests.mutation import mutant

SNAPSHOT = Path(__file__).with_name("messages.txt")

STATEMENTS = [
    "mu ~ dnorm(0, 0.01",
    "mu ~ dnorm(m[i, 0.01)",
    "mu ~ dnorm(0\n    1)",
    "mu ~ dnorm(0, 1))",
    "mu ~ dnorm(0, )",
    "mu ~ dnorm(mean = 0, sd = 1)",
    "mu ~ dnorm(0, 1) T(0)",
    "mu ~ dnorm(0, 1) + 2",
    "mu ~ a + b",
    "mu ~ dflat",
    "mu = dnorm(0, 1) T(0,)",
    "mu dnorm(0, 1)",
    "mu == 3",
    "mu -> 3",
    "mu <- a +",
    "mu <- 2 x",
    "mu <- 2(a + b)",
    "mu <- a <- 3",
    "mu <- ifelse(a<-1, 0, 1)",
    "mu + 1 <- a",
    "log(mu) ~ dnorm(0, 1)",
    "logitt(mu) <- a",
    "logit(2 * mu) <- a",
    "if (x > 0) { mu <- b } else { mu <- 0 }",
    "if (x > 0) mu <- b",
    "while (x > 0) { mu <- b }",
    "for (i in 1:N) mu[i] <- 0",
    "for i in 1:N { mu[i] <- 0 }",
    "for (i = 1:N) { mu[i] <- 0 }",
    "For (i in 1:N) { mu[i] <- 0 }",
    "for (i in 1:N { mu[i] <- 0 }",
    "for (i in 1:N) {\n    mu[i] <- 0",
    "mu <- 0 }",
    "mu <\u2013 1",
    "mu <- a \u2212 b \u2212 c",
    "mu ~ dnorm(0, 1.0E\u20136)",
    "mu \u02dc dnorm(0, 1)",
    "mu <- equals(g, \u201ca\u201d)",
    "mu <- a & b",
    "mu <- !a",
    "mu <- a %% 2",
    "mu <- d$x",
    "mu <- m[1][2]",
    "mu <- 1 // note",
    "// note",
    "mu <- 1 /* note",
    "mu <- 1e999",
    "s[1:G, 1:K] <- ode(x0[], grid[], D(x[1:K], t), 0, 0.01)\n  D(x[1], t) <- -x[1]",
    "mu <- integral(F(x), 0, 1, 0.01)\n  F(x) <- x",
]
WHOLE_TEXTS = [
    "",
    "y ~ dnorm(mu, 1)",
    "for (i in 1:N) { y[i] ~ dnorm(mu, 1) }\nmu ~ dnorm(0, 1)",
    "data { N <- 3 }",
    '{"N": 3}',
    "list(N = 3)",
    '"N" <- 3',
    "x,y\n1,2",
    "model {\n  y ~ dnorm(mu, 1)\nlist(y = 1)",
    'cat("model {\n  y ~ dnorm(mu, 1)\n", file = "m.txt")',
]


def all_messages():
    messages = []
    for text in [f"model {{\n  {s}\n  y ~ dnorm(mu, 1)\n}}\n" for s in STATEMENTS] + WHOLE_TEXTS:
        try:
            messages.append(f"accepted: {parse(Source('model', text))}")
        except BugsError as error:
            messages.append(str(error))
    return "\n\n".join(messages) + "\n"


def test_messages():
    assert all_messages() == SNAPSHOT.read_text(encoding="utf-8")


def test_any_text_gives_a_tree_or_an_error_with_a_line():
    sample = """var a[N]; data { z <- 0 } model { # note
      for (i in 1:N-1) { y[i, ] ~ dnorm(-m[i]^2, 1.0E-3) T(0, ) ; logit(p[i]) <- f(a, b) >= 1 && c } }"""
    words = re.findall(r"<-|\w+|\s+|.", sample)
    extra = [*words, "if", "else", "/*", "*/", "list(", *'"\0\u2013\u00b2\ud800%!=']
    rng = random.Random(2)
    parsed = 0
    for _ in range(4000):
        try:
            program = parse(Source("model", mutant(words, extra, rng)))
        except BugsError as error:
            assert error.line is not None and "^" in str(error)
        else:
            parsed += 1
            choose_dialect(program)
            assert all(show(statement) for statement in read_colons(program, "winbugs").model)
    assert parsed > 100


if __name__ == "__main__":
    SNAPSHOT.write_text(all_messages(), encoding="utf-8")
