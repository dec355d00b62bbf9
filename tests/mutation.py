"""Random slips in a text, to test its reader with."""


def mutant(words, extra, rng):
    """The words joined, with up to three runs of them dropped or replaced by some of `extra`."""
    words = list(words)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(words) + 1)
        words[at : at + rng.choice([0, 1, 1, 2, 40])] = rng.choices(extra, k=rng.randrange(3))
    return "".join(words)
