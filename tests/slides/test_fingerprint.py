import cv2
import numpy as np
from helpers import texture

from napari_lymphoma.slides.fingerprint import copies_among, copies_between, fingerprint
from napari_lymphoma.slides.slide import Slide


def prints(images):
    return np.array([fingerprint(Slide.from_array(image)) for image in images])


def test_turned_and_resaved_copies_are_found():
    images = [texture("Follicle", 448, 448, seed) for seed in range(4)]
    resaved = cv2.imdecode(cv2.imencode(".jpg", images[1], [cv2.IMWRITE_JPEG_QUALITY, 50])[1], 1)
    blank = np.full((448, 448, 3), 243, np.uint8)
    found = prints([*images, np.rot90(images[0]), resaved, blank, blank])
    assert copies_among(found).tolist() == [[0, 4], [1, 5]]
    assert copies_between(found[:0], found).shape == (0, 2)
