"""`query`: exact probabilities in a network whose unknowns are all finite."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from bugspy.answers.answer import Answer, ask
from bugspy.answers.probabilities import (
    JointTable,
    checked_labels,
    read_table,
    value_of,
)
from bugspy.data import gather, read_document
from bugspy.data.coding import look_up
from bugspy.errors import BugsError
from bugspy.model import Model, as_model
from bugspy.syntax import tree

Nodes = str | Iterable[str] | None
_FROM_ZERO = ("dbern", "dbin", "dbinom", "dpois", "dnegbin", "dinterval")


def query(
    model: Any,
    data: Any = None,
    nodes: Nodes = None,
    *,
    evidence: Mapping[str, Any] | None = None,
    states: Mapping[str, Any] | None = None,
    prior: JointTable | str | os.PathLike[str] | None = None,
    **reading: Any,
) -> Answer:
    """The exact posterior of `nodes` (by default all), given the data and any further `evidence`.

    `states` labels the values of variables, as in `{"risk": ["low", "high"]}`. `prior` is a joint table from
    an earlier query, or its file, and replaces the model's prior for its nodes. `Model` takes the other options.
    """
    if not isinstance(states or {}, Mapping):
        raise BugsError("states must map names to lists.", remedy='Write states={"risk": ["low", "high"]}.')
    labels = {name: checked_labels(name, given) for name, given in (states or {}).items()}
    if labels and not isinstance(model, Model):
        data = _coded(model, data, labels, reading)
    model = as_model(model, data, **reading)
    for name in labels:
        if model.graph.resolve(name)[0].name != name:
            raise BugsError(f"States are labelled for a whole variable, not for {name}.")
    for name, own in model.dataset.labels.items():
        labels.setdefault(name, dict(enumerate(own, 1)))
    if isinstance(prior, str | os.PathLike):
        prior = read_table(prior)
    if not isinstance(prior, JointTable | None):
        raise BugsError("prior must be a joint table or its file.", remedy='Write prior=earlier.joint("a", "b").')
    return ask(model, nodes, {} if evidence is None else evidence, labels, prior)


def _coded(model: Any, data: Any, labels: Mapping[str, Any], reading: dict[str, Any]) -> Any:
    """The data, with the labels of states turned into their values."""
    options = {name: reading.get(name) for name in ("model_number", "data_number", "array_order")}
    document = read_document(model, data, **options)
    dataset = gather(document.data, levels=reading.pop("levels", None), array_order=options["array_order"])
    laws = {
        relation.target.name: relation.distribution.name
        for relation, _ in tree.relations(document.program.model)
        if isinstance(relation, tree.Stochastic)
    }
    arrays, text = dict(dataset.arrays), dict(dataset.labels)
    for name in labels.keys() & text.keys():
        own = labels[name]
        own = own if isinstance(own, Mapping) else dict(enumerate(own, int(laws.get(name) not in _FROM_ZERO)))
        arrays[name] = look_up(arrays[name], [value_of(name, label, own) for label in text.pop(name)])
    return replace(dataset, arrays=arrays, labels=text, guessed=dataset.guessed & text.keys())
