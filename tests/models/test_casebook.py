import numpy as np

from napari_lymphoma.models.casebook import telling


def test_a_telling_tile_has_both_a_say_and_a_leaning():
    probabilities = np.array([[0.5, 0.5], [0.99, 0.01], [0.9, 0.1], [0.1, 0.9]])
    assert telling(probabilities, np.array([3.0, -9, 0, 5]), 0).tolist() == [2, 1, 0, 3]
    assert telling(probabilities, None, 0).tolist() == [1, 2, 0, 3]
