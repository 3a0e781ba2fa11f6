from seqviz.ui import shell

workspace = shell.enter()
