"""What goes into FSL's tools, and what comes out of them."""
