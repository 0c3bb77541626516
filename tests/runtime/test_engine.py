import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st


@pytest.fixture(scope="module", params=["plain", "flash"])
def engines(request, model):
    return model.engine(1024, request.param), model.engine(1024, request.param)


@given(st.sampled_from([1, 5, 254, 300]), st.lists(st.integers(0, 99), max_size=6), st.integers(0, 99))
def test_a_tree_gives_each_path_its_own_logits_and_states_and_one_path_is_kept(engines, trunk, picks, winner):
    (engine, plain), root = engines, trunk - 1
    tokens = [3 + number % 200 for number in range(trunk + len(picks))]
    parents = [*range(-1, root), *(root + pick % (1 + number) for number, pick in enumerate(picks))]

    def path(index):
        return [*path(parents[index]), tokens[index]] if index > root else [9, *tokens[:trunk]]

    engine.truncate(0)
    engine.feed([9])
    nodes = range(root, len(tokens))
    logits, states = engine.verify(tokens, parents, nodes).copy(), engine.states(nodes)
    for index, row, state in zip(nodes, logits, states, strict=True):
        plain.truncate(0)
        np.testing.assert_allclose(row, plain.feed(path(index), [len(path(index)) - 1])[0], atol=0.01)
        np.testing.assert_allclose(state, plain.states([len(path(index)) - 1])[0], atol=0.01)
    engine.keep(last := nodes[winner % len(nodes)])
    assert engine.held == path(last)
    plain.truncate(0)
    np.testing.assert_allclose(engine.feed([7], [0]), plain.feed([*path(last), 7], [len(path(last))]), atol=0.01)
