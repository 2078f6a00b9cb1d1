"""Runs one Python task for Musher."""
