"""Traces in, tables out: memory, attribution, units, state space and health."""
