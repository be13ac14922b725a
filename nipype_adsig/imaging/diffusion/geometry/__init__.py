"""Joining a session's runs, and undoing their susceptibility distortion."""
