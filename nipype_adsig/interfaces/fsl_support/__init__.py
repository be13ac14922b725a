"""The steps between FSL's stock interfaces: staging files for them, and checking what they return."""
