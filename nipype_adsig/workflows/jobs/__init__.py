"""The jobs of a study's graph. They may change in any release."""
