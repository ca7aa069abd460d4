import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tagprop.neighbours.cells import CellFinder


@given(st.integers(0, 999), st.integers(1, 20), st.sampled_from([0.1, 1]))
def test_no_sketch_that_probes_a_cell_is_ruled_out_and_most_others_are(seed, n_wanted, spread):
    random, n_probes = np.random.default_rng(seed), 8
    centroids = random.normal(size=(400, 6)).astype(np.float32)
    sketches = (centroids[0] + spread * random.normal(size=(300, 6))).astype(np.float16)
    wanted = random.choice(400, n_wanted, replace=False)
    probes_one = np.isin(np.argsort(cdist(sketches, centroids))[:, :n_probes], wanted).any(axis=1)
    may_probe = CellFinder(centroids).may_probe(sketches, wanted, n_probes)
    assert may_probe[probes_one].all()
    if spread < 1 and not probes_one.any():
        assert may_probe.mean() < 0.5
