"""Settings, the tasks, and the scorer that runs them."""
