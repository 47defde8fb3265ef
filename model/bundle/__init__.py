"""A model of our own: its configuration, weights and vocabulary."""
