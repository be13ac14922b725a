"""The parts of a plan: who takes part, and in which experiments."""
