import io
import pickle
import zipfile

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import seqviz
from seqviz import InputError
from seqviz.api.loading import open_bytes
from seqviz.formats.export import EXPORTERS
from seqviz.formats.foreign.limits import MAX_BYTES
from tests.builders import classifier
from tests.formats.foreign import Net


def saved(content, **options):
    file = io.BytesIO()
    torch.save(content, file, **options)
    return file.getvalue()


def hdf5(change=lambda file: None):
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for index, shape in enumerate([(2, 12), (3, 12), (12,)]):
            file[f"layers/lstm/cell/vars/{index}"] = np.ones(shape, "f")
        change(file)
    return content.getvalue()


def archive(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as file:
        for name, member in members.items():
            file.writestr(name, member)
    return content.getvalue()


WHOLE = {
    "zip": lambda: saved(Net()),
    "legacy": lambda: saved(Net().state_dict(), _use_new_zipfile_serialization=False),
    "safetensors": lambda: safetensors.torch.save(Net().state_dict()),
    "hdf5": hdf5,
    "onnx": lambda: EXPORTERS[".onnx"](classifier().network, classifier().task),
    "seqviz": lambda: classifier().to_bytes(),
}


@pytest.mark.parametrize("kind", WHOLE)
def test_a_file_that_is_cut_short(load, kind):
    content = WHOLE[kind]()
    assert load(content).network.size
    for share in (0, 0.001, 0.1, 0.5, 0.9):
        with pytest.raises(InputError, match=r"model\.pt"):
            load(content[: int(share * len(content))])


@pytest.mark.parametrize("kind", ["zip", "legacy", "safetensors", "onnx"])
def test_damage_anywhere_is_read_or_refused(load, kind):
    content, rng, refused = WHOLE[kind](), np.random.default_rng(0), 0
    for _ in range(60):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(len(damaged), size=3)] = rng.integers(256, size=3)
        try:
            load(damaged.tobytes())
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89PNG\r\n\x1a\n....", "not a PyTorch"),
        (b"text,label\n", "not a PyTorch"),
        (archive(sheet="x"), "not a PyTorch"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (nn.Sequential(nn.Linear(2, 2)).state_dict(), "no RNN, GRU or LSTM"),
        (torch.zeros(3), "no RNN, GRU or LSTM"),
        ({"odd.weight_ih": torch.zeros(10, 2), "odd.weight_hh": torch.zeros(10, 2)}, "layer 'odd'"),
        ({"odd.weight_ih_l0": torch.zeros(8, 2)}, "layer 'odd'.*weight_hh"),
        ({"odd.weight_ih": torch.zeros(7, 2), "odd.weight_hh": torch.zeros(8, 2)}, "layer 'odd'.*do not fit"),
        (Net().state_dict() | {"fc.0.bias": torch.full([3], torch.nan)}, "'fc.0.bias' hold NaN"),
        ({"rnn.weight_hh": torch.zeros(1).expand(10**6, 10**6)}, "the limit is"),
        (pickle.dumps(Net().state_dict()), "use torch.save"),
        (b"\x80\x02})" + b"\x85" * 200_000 + b"K\x01s.", "no RNN"),
        (b"\x80\x04\x8e" + (2**60).to_bytes(8, "little"), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_hdf5_that_points_elsewhere_or_claims_too_much(load, tmp_path):
    (other := tmp_path / "other.h5").write_bytes(hdf5())
    layout = h5py.VirtualLayout((12,), "f")
    layout[:] = h5py.VirtualSource(other, "layers/lstm/cell/vars/2", (12,))
    for change in (
        lambda file: file.__setitem__("more", h5py.ExternalLink(other, "layers")),
        lambda file: file.create_dataset("more", (4,), "f", external=[(other, 0, 16)]),
        lambda file: file.create_virtual_dataset("more", layout),
    ):
        with pytest.raises(InputError, match="'more' refers to another file"):
            load(hdf5(change))
    with pytest.raises(InputError, match="the limit is"):
        load(hdf5(lambda file: file.create_dataset("more", (10**6, 10**6), "f", compression="gzip")))


def test_a_crash_of_the_hdf5_library_is_only_a_refusal(load):
    content = bytearray(hdf5(lambda file: file.attrs.create("keras_version", "3.0.0")))
    content[content.index(b"keras_version") + 17] = 0xFF  # the kind of its type, which the library trusts
    with pytest.raises(InputError, match="damaged"):
        load(bytes(content))


def test_an_archive_that_unpacks_past_the_limit(load):
    content = bytearray(archive(**{"model/data.pkl": b"\x80\x02}."}))
    size = content.rindex(b"PK\1\2") + 24
    content[size : size + 4] = (MAX_BYTES + 1).to_bytes(4, "little")
    with pytest.raises(InputError, match=r"Unpacked.*the limit is"):
        load(bytes(content))


@pytest.mark.parametrize("kind", ["torch", "keras", "hdf5", "export"])
def test_a_visitors_limit_holds_before_anything_is_unpacked(monkeypatch, kind):
    zeros = bytes(3 * 10**6)
    content = {
        "torch": lambda: archive(**{"model/data.pkl": b"\x80\x02}.", "model/data/0": zeros}),
        "keras": lambda: archive(**{"config.json": "{}", "model.weights.h5": zeros}),
        "hdf5": lambda: hdf5(lambda file: file.create_dataset("more", (10**6,), "f", compression="gzip")),
        "export": lambda: archive(**{"about.json": "{}", "weights.pt": zeros}),
    }[kind]()
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *_: pytest.fail("a member was unpacked"))
    with pytest.raises(InputError, match=r"Unpacked.*the limit is 2 MB"):
        open_bytes(content, "upload", 2 * 10**6)


def test_paths_and_corrections_that_are_wrong(load, tmp_path):
    with (tmp_path / "huge.pt").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    for path, message in {"huge.pt": "the limit is", "absent.pt": "no file", ".": "is a folder"}.items():
        with pytest.raises(InputError, match=message):
            seqviz.load(tmp_path / path)
    mistakes = {"readout": "middle", "redout": "mean", "labels": "a, b", "predicts": "next-token", "padding": "after"}
    for (name, value), message in zip(
        mistakes.items(), ["middle", "readout", "3 diff", "the next", "Only text"], strict=True
    ):
        with pytest.raises(InputError, match=message):
            load(Net(), **{name: value})
    with pytest.raises(InputError, match="takes no corrections"):
        load(classifier().to_bytes(), readout="mean")
