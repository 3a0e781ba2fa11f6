"""Explore: one model reads one input, a step at a time."""

from seqviz.ui import inputs, retrain, shell, sidebar, stepper

workspace = shell.enter()
model = sidebar.draw(workspace)
text, options = inputs.ask(model)
run = retrain.learning(model.task.name)
stepper.live(lambda: [(retrain.model_so_far(run) or model).trace(text, **options)], learning=run is not None)
