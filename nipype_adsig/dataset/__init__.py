"""Finding scans, reading labels and naming derivatives."""
