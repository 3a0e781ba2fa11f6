"""What the sidebar's Train button does for the tasks that write text: its time, and its score on validation data."""

from statistics import mean, median

from benchmarks.timing import heading, row
from benchmarks.training import RUNS, timed_run
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.training.setup import prepare, settings_for

CORPORA = ("words", "code", "dates", "english-french")


def measure(name: str) -> None:
    corpus = source(name).load(paths.data())
    settings = settings_for(corpus, device="cpu")
    data = prepare(corpus, settings)
    models, results = zip(*(timed_run(data, settings.replace(seed=seed)) for seed in range(RUNS)), strict=True)
    loss = mean(data.task.score(model.network, data.validation)["loss"] for model in models)
    chrf = mean(model.evaluate(corpus.validation)["chrf"] for model in models) if corpus.task == "translate" else ""
    row(name, median(result.seconds for result in results), f"{loss:.3f}", chrf)


if __name__ == "__main__":
    heading(f"An LSTM, {RUNS} seeds", "Median seconds", "Mean loss", "Mean chrF")
    for name in CORPORA:
        measure(name)
