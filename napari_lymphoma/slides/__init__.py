"""File -> Slide: readers, scale, tissue mask and tile grid."""
