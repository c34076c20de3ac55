"""The Explore dock: t-SNE, Grad-CAM and galleries of tiles."""
