"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all, each in a process of its own."""

import os
import platform
import subprocess
import sys

import torch

NAMES = (
    "layers",
    "training",
    "cells",
    "defaults",
    "modules",
    "series",
    "features",
    "gpu",
    "stepping",
    "waits",
    "explain",
    "classroom",
)

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime's official builds report their use by default
vectors = torch.backends.cpu.get_cpu_capability()
chosen = sys.argv[1:] or NAMES
if unknown := set(chosen) - set(NAMES):
    sys.exit(f"There is no benchmark {unknown.pop()!r}. Choose from: {', '.join(NAMES)}.")
print(f"{platform.machine()}, {os.cpu_count()} cores, {vectors}, torch {torch.__version__}")
for name in chosen:
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
