"""A study as plain functions over files: its plan, cohort, evaluation jobs, results and models."""
