"""`python -m seqviz`, for where the `seqviz` command is not on the path, as is usual on Windows."""

from seqviz.cli import main

if __name__ == "__main__":
    main()
