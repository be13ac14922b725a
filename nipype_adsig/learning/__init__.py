"""Estimators, nested evaluation, metrics and model files."""
