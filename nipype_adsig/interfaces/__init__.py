"""Thin nipype wrappers over the package's plain functions."""
