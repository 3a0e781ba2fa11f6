"""Compare: models side by side on one input, and cells racing on the same batches."""

from functools import partial

from seqviz.ui import forms, racing, shell, side_by_side, sidebar

workspace = shell.enter()
section = forms.sections("Side by side", "Race", "Memory")
model = sidebar.draw(workspace, partial(side_by_side.picker, workspace) if section == "Side by side" else None)
if section == "Race":
    racing.race(workspace)
elif section == "Memory":
    racing.memory(workspace)
else:
    side_by_side.draw(workspace, model)
