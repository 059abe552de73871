"""Writes declared objects."""
