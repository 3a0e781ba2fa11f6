"""Unsupported frameworks' files, read as data.

A reader turns a file into `parts.Contents`. `arrange` orders the parts where the file does not, `wiring` builds the
network, and `importer` gives it a task. Each writes what it read and what it assumed in a `corrections.Ledger`.
"""
