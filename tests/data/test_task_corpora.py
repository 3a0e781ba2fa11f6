import dateutil.parser
import pandas as pd
import pytest

import seqviz
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.training.presets import PRESETS
from seqviz.training.setup import fresh_model, prepare, settings_for


def parts(name):
    corpus = source(name).load(paths.data())
    return corpus.train, corpus.validation, corpus.test


def test_generated_dates_mean_what_their_targets_say():
    rows = pd.concat(parts("dates"))
    assert rows["target"].is_unique
    for text, target in rows[::50].to_numpy():
        assert dateutil.parser.parse(text, dayfirst=True).date().isoformat() == target


def test_weather_is_tested_on_its_last_year():
    years = [part.loc[~part["history"], "date"].dt.year.value_counts().to_dict() for part in parts("weather")]
    assert years == [{2012: 366, 2013: 365}, {2014: 365}, {2015: 365}]


def test_code_needs_no_download():
    assert all(part["text"].str.startswith("def ").any() for part in parts("code"))


def test_shakespeare_is_tested_on_its_last_tenth(corpora):
    text = (corpora("shakespeare") / "tinyshakespeare.txt").read_text()
    train, validation, test = ("\n".join(part["text"]) for part in parts("shakespeare"))
    assert (train + validation + test, len(test)) == (text, 111_540)


@pytest.mark.parametrize(("name", "column"), [("english-french", "source"), ("surnames", "name")])
def test_nothing_held_out_is_trained_on(name, column, corpora):
    corpora(name)
    train, validation, test = (set(part[column].str.lower()) for part in parts(name))
    assert not (train & validation or train & test or validation & test)


def test_the_treebank_has_its_published_size(corpora):
    corpora("ud-ewt")
    tags = " ".join(parts("ud-ewt")[0]["tags"]).split()
    assert (len(tags), len(set(tags))) == (204_577, 17)


def test_hamlet_presets_read_forty_characters(corpora):
    corpora("hamlet")
    preset = PRESETS["hamlet-bigru"]
    corpus = source(preset.data).load(paths.data())
    settings = settings_for(corpus, **preset.settings)
    trace = seqviz.trace(fresh_model(prepare(corpus, settings), settings), "to be " * 20)
    assert trace.signal("update", direction="backward").shape == (40, 128)
