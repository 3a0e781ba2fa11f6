"""The fast ways along a sequence on the CPU: machine code generated from the cell's own equations.

It needs no compiler on the machine and no cache: llvmlite builds a kernel in a fraction of a second.
"""

from seqviz.nets.kernels.loss import cross_entropy
from seqviz.nets.kernels.layer import scan
from seqviz.nets.kernels.recording import record
from seqviz.nets.kernels.rows import add_rows
from seqviz.nets.kernels.running import clock, never_wait
from seqviz.nets.kernels.symbolic import suits

__all__ = ["add_rows", "clock", "cross_entropy", "never_wait", "record", "scan", "suits"]
