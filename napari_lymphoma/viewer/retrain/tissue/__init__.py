"""Map tissue: the live map, its layer and its panels."""
