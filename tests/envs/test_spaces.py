"""The walk over nested spaces, against Gymnasium's own utilities."""

import numpy as np
import pytest
from gymnasium import spaces

from beliefgym.envs.spaces.batching import as_batch, stack, take
from beliefgym.envs.spaces.nested import (
    discrete_ranges,
    from_leaves,
    leaf_values,
    leaves,
    same_values,
)

NESTED = spaces.Dict(
    image=spaces.Box(0, 255, (2, 2, 3), np.uint8),
    mission=spaces.Text(8),
    parts=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Dict(bits=spaces.MultiBinary(2))]),
    seed=0,
)


def test_leaves_come_in_the_order_of_flatten_and_nest_again():
    value = NESTED.sample()
    found, parts = leaves(NESTED), leaf_values(NESTED, value)
    paths = [("image",), ("mission",), ("parts", 0), ("parts", 1, "bits")]
    assert [leaf.path for leaf in found] == paths
    flat = [spaces.flatten(leaf.space, part) for leaf, part in zip(found, parts, strict=True)]
    np.testing.assert_equal(np.concatenate(flat), spaces.flatten(NESTED, value))
    np.testing.assert_equal(from_leaves(NESTED, parts), value)


def test_images_and_text_are_batched_and_taken_out_again():
    values = [NESTED.sample() for _ in range(3)]
    batch = stack(NESTED, values)
    np.testing.assert_equal(take(batch, 1), values[1])
    assert as_batch(NESTED, batch)[1] == 3
    single, length = as_batch(NESTED, values[2])
    assert length is None
    np.testing.assert_equal(take(single, 0), values[2])


def test_a_tuple_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="3 parts"):
        as_batch(spaces.Tuple([spaces.Discrete(2)] * 2), (0, 1, 0))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1, seed=0),
        spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[0, 5], [-2, 1]], seed=0),
        spaces.MultiBinary((2, 2), seed=0),
    ],
)
def test_discrete_ranges_are_those_of_the_samples(space):
    samples = np.array([np.ravel(space.sample()) for _ in range(100)])
    starts, sizes = discrete_ranges(space)
    np.testing.assert_equal(starts, samples.min(axis=0))
    np.testing.assert_equal(sizes, np.ptp(samples, axis=0) + 1)
    assert discrete_ranges(NESTED["image"]) is None


def test_spaces_match_by_nesting_and_not_by_key_order():
    two, three = spaces.Discrete(2), spaces.Discrete(3)
    forward = spaces.Dict([(0, two), (1, three)], sort_keys=False)
    assert same_values(forward, spaces.Dict([(1, three), (0, two)], sort_keys=False))
    assert not same_values(forward, spaces.Dict({0: three, 1: two}))
    assert not same_values(forward, spaces.Tuple([two, three]))
