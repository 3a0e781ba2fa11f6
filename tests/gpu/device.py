"""The tests in this folder run wherever PyTorch finds CUDA or MPS."""

import pytest
import torch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
needs_gpu = pytest.mark.skipif(DEVICE.type == "cpu", reason="needs a GPU")
needs_cuda = pytest.mark.skipif(DEVICE.type != "cuda", reason="needs CUDA")
