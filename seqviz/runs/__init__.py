"""A workspace's models and runs on disk, the workers that train them, and comparisons."""
