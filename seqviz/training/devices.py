"""Where to train. `auto` takes a GPU only if it works, has room, and is likely to beat the CPU's kernels."""

import psutil
import torch

from seqviz.errors import InputError
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Network
from seqviz.settings import Settings

# Multiplications in one step of a batch, from which a GPU should win. Below that, its time goes into starting kernels:
# a few for a step that cuDNN or a scan runs, and dozens for any other. Both are estimates, not measurements.
FUSED_WORK, STEPWISE_WORK = 4_000_000, 40_000_000


def pick_device(network: Network, settings: Settings, batch_values: int) -> torch.device:
    """The device for `settings.device`. Refuses, before anything is built, what cannot be trained there."""
    needed = 4 * (7 * network.size + 10 * batch_values)  # a weight is held about seven times, and a value has its gates
    name = settings.device.removesuffix("-graphs")
    if name == "auto":  # never MPS, which is reported slower than the CPU for recurrent networks of these sizes
        name = "cuda" if _repays_a_gpu(network, settings) and not _obstacle("cuda", needed) else "cpu"
    if obstacle := _obstacle(name, needed):
        raise InputError(obstacle)
    return torch.device(name)


def _repays_a_gpu(network: Network, settings: Settings) -> bool:
    architecture = network.architecture
    weights = sum(parameter.numel() for parameter in network.layers.parameters())
    if architecture.readout == "steps":
        weights += network.output_weight.numel()
    fused = all(
        CELLS[layer.cell].parallel
        or (layer.activation in (CELLS[layer.cell].native or ()) and not settings.recurrent_dropout)
        for layer in architecture.recurrent
    )
    return settings.batch_size * weights >= (FUSED_WORK if fused else STEPWISE_WORK)


def _obstacle(name: str, needed: int) -> str | None:
    """Why this device cannot train something of `needed` bytes, if it cannot."""
    room, holder = psutil.virtual_memory().total, "this machine has"
    if name != "cpu":
        if not getattr(torch, name).is_available():
            return f"PyTorch finds no {name.upper()} device here. Use device 'cpu' or 'auto'."
        try:  # one that is listed may be full, or too old or too new for this PyTorch
            torch.ones(1, device=name).add(1).item()
            if name == "cuda":
                room = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
                holder = "the GPU has room for"
        except Exception as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            return f"The {name.upper()} device cannot be used: {cause}. Use device 'cpu' or 'auto'."
    if needed > room:
        return (
            f"Training this would take about {needed / 1e9:,.1f} GB of memory, and {holder} {room / 1e9:.1f}. "
            "Lower the batch size, the maximum length or the units."
        )
    return None
