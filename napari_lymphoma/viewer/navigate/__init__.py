"""Getting about a slide: objectives, the overview, turning, rulers, outlines and bookmarks."""
