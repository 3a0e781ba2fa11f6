"""The functions behind the public names. Pages and commands call these too."""
