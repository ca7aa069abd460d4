"""The seam for heads."""

import centroid_head  # noqa: F401 (it registers itself)
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from helpers import help_of, scores
from tagprop import InputError
from tagprop.store import upkeep


@pytest.mark.parametrize("with_test_split", [True, False])
def test_a_head_from_one_file_serves_a_run_and_every_query(collection, with_test_split):
    if not with_test_split:
        collection.rows = {name: (tags, "train") for name, (tags, _) in collection.rows.items()}
    record = collection.run(descriptors="gist", variant="centroid")
    stored, found = collection.stored, scores(collection.store)
    assert record["searched_pairs"] == 0 and not collection.snapshot.manifest.neighbours

    gist = dict(zip(stored.paths, stored.descriptor("gist").compute(scheduler="sync"), strict=True))
    scale, training = collection.snapshot.manifest.descriptors[0].scale, collection.names("train")

    def expected(path, tag):
        examples = [gist[name] for name in training if tag in collection.rows[name][0] and name != path]
        return np.exp(
            -cdist([gist[path]], [np.sum(examples or [0 * gist[path]], 0) / max(len(examples), 1)])[0, 0]
            / scale
        )

    assert found == pytest.approx({key: expected(*key) for key in found}, abs=1e-4)
    measured = collection.names("test") or training
    tags = [tag for tag in stored.vocabulary if any(tag in collection.rows[name][0] for name in measured)]
    truth = [[tag in collection.rows[name][0] for tag in tags] for name in measured]
    precision = average_precision_score(truth, [[expected(name, tag) for tag in tags] for name in measured])
    assert stored.measures()["map"] == pytest.approx(precision, abs=1e-3)

    [best] = stored.annotate([collection.images / "009.jpg"], 1).popitem()[1]
    explained = stored.explain("009.jpg", best["tag"])
    assert best["score"] == pytest.approx(found["009.jpg", best["tag"]], abs=1e-5)
    assert explained["inputs"]["centroid"] == explained["vote"] and explained["neighbours"] == []
    [hit] = stored.search(["sea"], 1, untagged=True)
    assert hit["score"] == max(
        score for (path, tag), score in found.items() if tag == "sea" and path not in training
    )
    assert len(stored.audit(3)["missing"]) == 3 and not upkeep.verify_version(collection.snapshot)
    assert "<b>centroid</b>." in (collection.store / "report.html").read_text()
    with pytest.raises(InputError, match="uses no neighbours"):
        stored.neighbourhoods()
    assert collection.run()["outcome"] == "unchanged"
    assert collection.run(variant="ml")["described"] == 0 and collection.stored.neighbourhoods()
    assert "centroid" in help_of("run")
