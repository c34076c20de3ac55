"""Annotations and data sets in; tables, GeoJSON, maps and reports out."""
