"""What a classifier scores with no memory at all."""

from typing import Any

from seqviz.data.corpus import Corpus
from seqviz.data.tokenizer import Tokenizer
from seqviz.settings import Settings


def bag_of_words(corpus: Corpus, settings: Settings) -> float | None:
    """The test accuracy of logistic regression on weighted token counts, or None if the rows have no labels."""
    if not {"text", "label"} <= set(corpus.train):
        return None
    tokenizer = Tokenizer.fit(corpus.train["text"].tolist(), settings.tokens, settings.vocabulary)
    train, test = ([ids.tolist() for ids in tokenizer.encode(rows["text"])] for rows in (corpus.train, corpus.test))
    return float(token_classifier().fit(train, corpus.train["label"]).score(test, corpus.test["label"]))


def token_classifier(class_weight: str | None = None) -> Any:
    """Logistic regression on weighted counts, for lists of ids."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    counts = TfidfVectorizer(analyzer=list, sublinear_tf=True)
    return make_pipeline(counts, LogisticRegression(C=3, max_iter=300, class_weight=class_weight))
