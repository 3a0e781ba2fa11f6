"""Tokenizers, corpora, generated tasks, people's files and batching."""
