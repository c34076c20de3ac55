"""Files that other programs write or read: annotations, spreadsheets, tables, GeoJSON and maps."""
