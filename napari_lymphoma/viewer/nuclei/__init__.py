"""Counting and measuring nuclei."""
