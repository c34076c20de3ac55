"""Evented data: the project, the open slides and the jobs. It knows no feature and no layer."""
