"""Figures and tables of what a fitted model relies on."""
