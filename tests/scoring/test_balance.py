"""The examples' weight beside the names', on inputs whose best mixture is known."""

import numpy as np
import pytest

from tagprop.model.blending.blend import Blend
from tagprop.scoring.heads.balance import Trial, choose_balance, judging_tags


def balance_for(name_noise, regression_noise, n_tags=30):
    random = np.random.default_rng(0)
    labels = random.random((400, n_tags)) < 0.1
    inputs = labels + np.reshape([name_noise, 1, regression_noise], (3, 1, 1)) * random.normal(
        size=(3, *labels.shape)
    )

    def blend_at(balance):
        return Blend(np.zeros((3, n_tags)), np.outer([1, 0, balance], np.ones(n_tags)), np.zeros(n_tags))

    return choose_balance(blend_at, Trial(inputs, labels), np.arange(n_tags))


# The best weights are inverse to the noises' variances.
@pytest.mark.parametrize(
    ("name_noise", "regression_noise", "best"), [(1, 1, 1), (1.2, 0.6, 4), (0.6, 1.2, 1 / 4), (5, 0.5, 8)]
)
def test_the_balance_goes_towards_the_better_input(name_noise, regression_noise, best):
    assert balance_for(name_noise, regression_noise) == best


def test_a_few_tags_do_not_move_the_balance():
    assert balance_for(5, 0.5, n_tags=4) == 1
    assert judging_tags(np.array([4, 9, 0, 5])).tolist() == [1, 3]
