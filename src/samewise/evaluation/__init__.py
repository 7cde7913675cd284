"""Scores of a model or a folder of images against real data, and the report of a run."""
