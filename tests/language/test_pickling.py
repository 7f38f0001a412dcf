"""A checked model is plain data."""

import copy
import pickle

import numpy as np
import pytest

import drodsl
from drodsl.api.problem import instance_of
from drodsl.base.resources import bundled
from drodsl.ir import expressions as ex
from drodsl.ir.prediction import rule_of
from drodsl.ir.rewrite import nodes, optimised
from drodsl.ir.structures import Combinatorial


@pytest.mark.parametrize("path", sorted(bundled("models").glob("*.dro")), ids=lambda path: path.stem)
def test_a_copy_has_the_same_atoms_and_prediction(path):
    loaded = drodsl.load(path)
    model = instance_of(loaded.tree, loaded.read(), {}).model
    rule = rule_of(model)
    assert rule_of(model) is rule
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert type(rule_of(twin)) is type(rule)
        for ours, theirs in zip(nodes(optimised(model)), nodes(optimised(twin)), strict=True):
            if isinstance(ours, ex.Apply) and isinstance(ours.atom, Combinatorial):
                u = np.random.default_rng(0).uniform(size=(*ours.args[0].dims, 1))
                assert theirs.atom.value(u, 0) == ours.atom.value(u, 0)
            elif isinstance(ours, ex.Apply):
                assert theirs.atom == ours.atom
