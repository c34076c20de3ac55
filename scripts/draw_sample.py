"""Draw the synthetic sample slide with its annotations and strokes into sample_data/."""

from pathlib import Path

from napari_lymphoma.analysis.tissue_map.picture import tissue_colours
from napari_lymphoma.formats.geojson import annotation_features, write_geojson
from napari_lymphoma.slides.synthetic import draw_node, random_strokes, true_regions, write_pyramid

if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "sample_data"
    pixels, annotations = draw_node()
    write_pyramid(folder / "synthetic-node.tif", pixels)
    write_geojson(folder / "synthetic-node.geojson", annotation_features(annotations, (0, 0)))
    regions = true_regions()
    strokes = annotation_features(random_strokes(regions, 0.05), (0, 0), tissue_colours(regions))
    write_geojson(folder / "synthetic-strokes.geojson", strokes)
