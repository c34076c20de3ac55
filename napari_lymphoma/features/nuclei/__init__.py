"""Pixels -> nuclei and their measurements."""
