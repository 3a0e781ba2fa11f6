"""Files in and out: seqviz's own model file, other frameworks' files, and exports."""
