"""Train: every setting, the runs so far, your own data, and fine-tuning."""

from seqviz.ui import forms, shell, sidebar
from seqviz.ui.lab import own_data, runs, setup, tuning

workspace = shell.enter()
model = sidebar.draw(workspace, retraining=False)
section = forms.sections("Set up", "Runs", "Your data", "Fine-tune")
if section == "Runs":
    runs.draw(workspace)
elif section == "Your data":
    own_data.draw(workspace)
elif section == "Fine-tune":
    tuning.draw(workspace, model)
else:
    setup.draw(workspace, model.task.name)
