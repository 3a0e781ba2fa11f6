"""A person's own module or callable as the subject of an analysis."""
