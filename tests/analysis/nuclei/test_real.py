"""The figures of docs/nuclei-methods.md, on the real images."""

import node_regions
import nuclei_accuracy as benchmark
import numpy as np
import pytest

import napari_lymphoma as nl

pytestmark = pytest.mark.slow


def test_the_published_f1_on_monuseg_and_the_size_under_half_the_stain(real):
    fields = list(benchmark.labelled(sorted(real.glob("nuclei/monuseg/*.jpg"))))
    counts = np.array(
        [benchmark.matches(benchmark.product_labels(pixels, 0.5), truth) for pixels, truth in fields]
    )
    assert len(fields) == 14 and benchmark.f1(counts).mean() == pytest.approx(0.76, abs=0.005)
    assert max(abs(benchmark.median_area_change(pixels)) for pixels, _ in fields[::3]) < 10


@pytest.mark.parametrize(("name", "points"), [("bcdata", 6.0), ("shidc", 9.0)])
def test_the_published_error_of_the_ki67_index(real, name, points):
    errors = benchmark.ki67_errors(real / "ki67" / name, benchmark.KI67_MPP[name])
    assert abs(errors).mean() == pytest.approx(points, abs=0.2)


def test_a_real_node_has_dense_mantle_zones_empty_fat_and_no_seams(real):
    some = [node_regions.TEST[n] for n in (0, 1, 2, 3, -1)]
    with nl.open_slide(real / "lymph-nodes/node-he.tif") as slide:
        found, (near, lost, extra) = benchmark.node_densities(slide, some), benchmark.lost_at_borders(slide)
    mantle = min(found[node_regions.MANTLE])
    assert mantle > 2 * max(found[node_regions.CENTRE]) and max(found[node_regions.FAT]) < 0.01 * mantle
    assert near > 50 and (lost, extra) == (0, 0)
