"""The worked example runs from top to bottom, and tells the story that its words tell."""

import re

from tests.notebooks import executed


def test_it_finds_and_fixes_the_planted_bug():
    outputs = [cell.outputs for cell in executed().cells if cell.cell_type == "code"]
    printed = ["".join(output.get("text", "") for output in each) for each in outputs]
    before, after = map(int, re.findall(r"accuracy (\d+)%", "".join(printed)))
    assert before < 60 and after > 95
    assert "batch_first=True" in printed[1] and "faults: []" in printed[3]
    with_spike, wiped = map(float, re.findall(r"\d\.\d\d", printed[5]))
    assert with_spike > 0.9 and wiped < 0.5
