"""Synthetic phantom cohorts."""
