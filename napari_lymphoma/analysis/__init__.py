"""What is worked out from a slide, in a folder for each kind of question."""
