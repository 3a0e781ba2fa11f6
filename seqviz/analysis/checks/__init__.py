"""The checks that `health` runs. Each is an experiment, and yields a finding if it has a meaning for its subject."""
