"""Speed, measured beside its peers. Run `python -m benchmarks` on a quiet machine."""
