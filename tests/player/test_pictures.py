import base64
import io
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import vl_convert
from PIL import Image

import seqviz
from seqviz.player.pictures import panel_names
from tests.builders import classifier
from tests.player.traces import TEXT, checks, hand_written


@pytest.fixture
def drawn(tmp_path):
    def drawn(trace, **choices):
        trace.save(tmp_path / "picture.svg", **choices)
        return ElementTree.parse(tmp_path / "picture.svg")

    return drawn


def texts(picture):
    return ["".join(text.itertext()) for text in picture.iterfind(".//{*}text")]


def opacities(picture, shape):
    address = picture.find(".//{*}image").get("{http://www.w3.org/1999/xlink}href")
    image = Image.open(io.BytesIO(base64.b64decode(address.split(",")[1])))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.NEAREST))[..., 3] / 255


def test_a_heatmap_has_its_values_in_the_screens_order_of_units(drawn):
    trace = classifier().trace(TEXT)
    for order, units in (("number", np.arange(5)), (None, np.argsort(-trace.at().influence))):
        picture = drawn(trace, panel="forget", order=order)
        np.testing.assert_allclose(opacities(picture, (5, 5)), trace.signal("forget").T[units], atol=0.003)
        assert "".join(map(str, units)) in "".join(texts(picture))


def test_the_cell_and_its_equations_carry_that_steps_numbers(drawn):
    trace = classifier().trace(TEXT)
    cell, equations = (texts(drawn(trace, panel=panel, step=3, unit=2)) for panel in ("cell", "equations"))
    assert cell[0] == equations[0] == "LSTM cell, unit 2, at step 4, “not”"
    assert cell[cell.index("forget") + 1] == f"{trace.signal('forget')[3, 2]:.2f}"
    assert len(equations) == 1 + 3 * 6 and all(map(checks, equations[2::3], equations[3::3]))


def test_every_token_is_labelled_and_stays_text(drawn):
    tokens = ["<b>", "&amp;", "\x00", "\n", *"abcdefgh"]
    trace = replace(classifier(cell="rnn").trace("not " * 12), tokens=tokens)
    for panel in (None, "chain", "prediction"):
        assert {"<b>", "&amp;", "�", "↵", *"abcdefgh"} <= set(texts(drawn(trace, panel=panel)))


@pytest.mark.parametrize("trace", [hand_written(), classifier(cell="mamba", bidirectional=True).trace(TEXT)], ids=repr)
def test_every_panel_of_any_cell_can_be_saved(drawn, trace):
    for panel in panel_names([trace]):
        assert "NaN" not in "".join(words := texts(drawn(trace, panel=panel, step=3))) and len(words) > 3


def test_a_pdf_has_fonts_and_a_png_has_ink(tmp_path):
    trace = classifier().trace(TEXT)
    trace.save(tmp_path / "slide.pdf", panel="cell heatmap", step=3, unit=1)
    trace.save(tmp_path / "slide.png", panel="cell")
    assert b"/ToUnicode" in (tmp_path / "slide.pdf").read_bytes()
    image = Image.open(tmp_path / "slide.png")
    assert image.width > 1280 and image.convert("L").getextrema()[0] < 60
    assert image.info["Software"] == "seqviz"


@pytest.mark.parametrize(
    ("name", "choices", "message"),
    [
        ("a.pdf", {"panel": "forgot"}, "Did you mean 'forget'"),
        ("a.pdf", {"step": 5}, "no step 5"),
        ("a.html", {"unit": 5}, "no unit 5"),
        ("a.svg", {"direction": "backward"}, "no direction"),
        ("a.csv", {"panel": "forget"}, "holds every value"),
        ("a.jpg", {}, "cannot be written as"),
    ],
)
def test_what_is_not_there_is_refused_and_nothing_is_written(tmp_path, name, choices, message):
    with pytest.raises(seqviz.InputError, match=message):
        classifier().trace(TEXT).save(tmp_path / name, **choices)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("suffix", [".html", ".svg", ".pdf", ".png", ".csv", ".parquet", ".npz"])
def test_a_trace_is_saved_over_an_earlier_one_but_not_over_another_file(tmp_path, suffix):
    for _ in range(2):
        hand_written().save(tmp_path / f"trace{suffix}")
    (tmp_path / f"thesis{suffix}").write_text("mine", "utf-8")
    with pytest.raises(seqviz.InputError, match="left as it is"):
        hand_written().save(tmp_path / f"thesis{suffix}")


@pytest.mark.parametrize("suffix", [".svg", ".pdf", ".png"])
def test_a_picture_from_another_program_is_not_replaced(tmp_path, suffix):
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="60" height="20"><text y="9">seqviz</text></svg>'
    content = {".svg": str.encode, ".pdf": vl_convert.svg_to_pdf, ".png": vl_convert.svg_to_png}[suffix](svg)
    (theirs := tmp_path / f"thesis{suffix}").write_bytes(content)
    with pytest.raises(seqviz.InputError, match="left as it is"):
        classifier().trace(TEXT).save(theirs)
    assert theirs.read_bytes() == content


def test_a_model_that_overflows_is_drawn_with_its_infinities(drawn):
    model = classifier(cell="rnn", activation="relu")
    model.network.weights(0)["weight_hh"].fill_(1e6)
    assert texts(drawn(model.trace("not bad " * 8), panel="equations"))[-1] == "= ∞"
