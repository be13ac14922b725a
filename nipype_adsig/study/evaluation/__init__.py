"""Held-out predictions, and the tables made from them."""
