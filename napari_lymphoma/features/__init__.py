"""Tiles -> vectors: colour, encoders, handcrafted features and cell segmentation."""
