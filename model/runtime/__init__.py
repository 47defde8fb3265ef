"""Networks as LiteRT graphs written straight from their weights, and the processes that run them on every core."""
