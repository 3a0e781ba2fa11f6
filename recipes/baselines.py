"""What can be scored with no memory, to put beside a model's scores."""

import numpy as np

from seqviz.data.batching import IGNORE
from seqviz.data.corpus import Corpus
from seqviz.model import Model
from seqviz.tasks.stepwise import Answers
from seqviz.tasks.writing import Writer


def without_memory(model: Model, corpus: Corpus) -> dict[str, float]:
    """The test scores of a table of counts that sees only the current token: a word's commonest tag, or a bigram."""
    assert model.settings is not None
    pairs = []
    for rows in (corpus.train, corpus.test):
        examples = model.task.examples(rows, model.settings)
        assert examples.targets is not None
        tokens = examples.inputs.reshape(len(examples.inputs), -1)[:, 0]
        tokens = tokens if examples.per_step else tokens[examples.starts + examples.lengths - 1]
        pairs.append((tokens[examples.targets != IGNORE], examples.targets[examples.targets != IGNORE]))
    a, (tokens, targets) = model.network.architecture, pairs[1]
    counts = np.zeros((a.tables[0].rows, a.outputs))
    np.add.at(counts, pairs[0], 1)
    overall = counts.sum(0) + 1
    counts += np.maximum((counts > 0).sum(1, keepdims=True), 1) * overall / overall.sum()  # Witten-Bell smoothing
    chances = counts / counts.sum(1, keepdims=True)
    answers = Answers(targets, chances.argmax(1)[tokens], -np.log(chances[tokens, targets]))
    scores = (model.task.strictly(answers, a.outputs) if isinstance(model.task, Writer) else answers).means()
    return {f"{name}_without_memory": value for name, value in scores.items()}
