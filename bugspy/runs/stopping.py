"""How long a run goes on: for the draws asked for, or doubling them until they have converged.

The rule looks only at the draws, so a resumed run stops where an unbroken one would have.
"""

from dataclasses import replace

from bugspy.results import Fit, judge
from bugspy.results.trace import share_statistics
from bugspy.runs.recording import Recording

FIRST_DRAWS, MOST_DRAWS = 1000, 64_000
MOST_STORED = 2**27  # numbers, which take 1 GB: past this the run is not doubled again
_HOPELESS_RHAT, _HOPELESS_FROM = 1.05, 8 * FIRST_DRAWS


def sample_to_the_end(recording: Recording, draws: int | None, *, judged: bool = True) -> Fit:
    """Ctrl-C, even during the diagnostics, gives the draws so far. A doubling run is always `judged`."""
    total = draws or FIRST_DRAWS
    while total < recording.store.count:
        total *= 2
    try:
        while True:
            fit = recording.extend_to(total)
            if fit.interrupted or (draws and not judged):
                return fit
            share_statistics(fit.traces.values(), recording.engine.chains.cores)
            if fit.converged or draws:  # in this order, so that the fit is judged while Ctrl-C is caught
                return fit
            if reason := _reason_to_stop(fit):
                fit.notes = (*fit.notes, f"The run stopped at {fit.draws:,} draws a chain: {reason}.")
                return fit
            total *= 2
            del fit  # so that its memory goes when the store grows
    except KeyboardInterrupt:
        recording.interrupted = True
        return recording.fit()


def _reason_to_stop(fit: Fit) -> str | None:
    if fit.draws >= MOST_DRAWS:
        return "that is the most it takes unless asked for more"
    if 2 * sum(trace.values.size for trace in fit.traces.values()) > MOST_STORED:
        return "twice as many would take over 1 GB"
    if fit.draws >= _HOPELESS_FROM and fit.verdict.rhat > _HOPELESS_RHAT:
        # With mixing, R-hat's excess over 1 halves at each doubling.
        quarter = [replace(t, values=t.values[:, : fit.draws // 4]) for t in fit.traces.values()]
        if fit.verdict.rhat - 1 > 0.7 * (judge(quarter, fit.sorted_names).rhat - 1):
            return "R-hat had stopped improving"
    return None
