import pytest
import torch

from seqviz.tracing.backends import exact_cudnn

cudnn = torch.backends.cudnn


def settings():
    return cudnn.enabled, cudnn.rnn.fp32_precision, cudnn.conv.fp32_precision


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("chosen", [None, (cudnn, "allow_tf32", False), (cudnn.rnn, "fp32_precision", "ieee")])
def test_cudnn_is_exact_inside_and_as_the_program_set_it_after(chosen, grad, request):
    if chosen:
        request.addfinalizer(lambda: setattr(cudnn, "allow_tf32", True))
        setattr(*chosen)
    before = settings()
    with exact_cudnn(grad):
        assert (cudnn.enabled, cudnn.allow_tf32) == (not grad, False) and "tf32" not in settings()
    assert settings() == before
