import json
import pickle
import string
from argparse import Namespace
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch

from seqviz import InputError
from seqviz.data.rules import Rules
from seqviz.data.tokenizer import Tokenizer
from seqviz.formats.foreign.vocabulary import from_alphabet
from seqviz.formats.foreign.vocabulary_files import from_file
from tests.formats.foreign import ROWS, Net, asked, noted

WORDS = ["<pad>", "<unk>", "the", "film", "was", "not", "bad", "it's", ",", "café", "1", '"']
IDS = {word: index for index, word in enumerate(WORDS)}
KERAS = {
    "class_name": "Tokenizer",
    "config": {
        "num_words": 8,
        "filters": '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n',
        "lower": True,
        "split": " ",
        "char_level": False,
        "oov_token": "<OOV>",
        "word_index": json.dumps(
            {
                w: i
                for i, w in enumerate(
                    ["<OOV>", "the", "not", "film", "was", "bad", "it's", "good", "at", "all", "end"], 1
                )
            }
        ),
    },
}


@pytest.fixture
def reading(load, tmp_path):
    def reading(content, name="words.txt", **corrections):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(Net(), vocabulary=tmp_path / name, **corrections)

    return reading


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(WORDS),
        ("\r\n".join(WORDS) + "\r\n\r\n").encode("utf-16"),
        "token\tid\n" + "".join(f"{word}\t{index}\n" for word, index in sorted(IDS.items())),
        "".join(f"{index} {word}\n" for word, index in IDS.items()),
        "".join(f"{word} {900 - 7 * index}\n" for word, index in IDS.items()),
        "".join(f'"{word.replace(chr(34), chr(34) * 2)}",{index}\n' for word, index in IDS.items()),
        ";count;word;id\n" + "".join(f";{index % 3};{word};{index}\n" for word, index in IDS.items()),
        json.dumps(WORDS),
        json.dumps(IDS, sort_keys=True),
        json.dumps(dict(enumerate(WORDS))),
        json.dumps({"size": 12, "stoi": IDS}),
    ],
    ids=range(11),
)
def test_every_form_gives_the_same_ids(reading, content):
    assert reading(content).trace("It's not BAD, zebra café").ids == [7, 5, 6, 8, 1, 9]


@pytest.mark.parametrize("content", [json.dumps(KERAS), json.dumps(json.dumps(KERAS))], ids=["once", "twice"])
def test_a_keras_tokenizer_cuts_and_pads_as_keras_does(reading, content):
    text = "It's NOT the\tend, zebra"
    assert reading(content, "t.json").trace(text).ids == [7, 3, 2, 1, 1]  # texts_to_sequences in Keras 2.15
    assert reading(content, "t.json", padding="before", length=7).trace(text).ids == [0, 0, 7, 3, 2, 1, 1]
    assert reading(content, "t.json", padding="after", length=3, truncate="after").trace(text).ids == [7, 3, 2]


def test_text_vectorization_rules():
    rules = Rules(lowercase=True, ascii_case=True, separators=string.whitespace, dropped=string.punctuation)
    tokenizer = Tokenizer(kind="word", vocabulary=("", "[UNK]", "its", "Été"), unknown=1, rules=rules)
    assert tokenizer.encode(["It's - ÉtÉ  Été!"])[0].tolist() == [2, 1, 3]


def test_tokenizer_json(reading):
    library = tokenizers.Tokenizer(tokenizers.models.WordLevel(IDS, "<unk>"))
    library.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    library.post_processor = tokenizers.processors.TemplateProcessing(single="$A <pad>", special_tokens=[("<pad>", 0)])
    trace = reading(library.to_str(), "tokenizer.json").trace("not bad, Zebra")
    assert trace.ids == library.encode("not bad, Zebra").ids
    assert (trace.tokens[-2:], trace.unknown) == (["Zebra", "<pad>"], [3])


@pytest.mark.parametrize("columns", [["token", "id"], ["id", "token"]], ids=str)
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("token", [",", ";", '"', '"x"', "1,000", "\n", "a\nb"])
def test_a_quoted_token_is_read_whole_in_either_column(columns, separator, token):
    tokens = ["the", token, "film", "was"]
    text = pd.DataFrame({"token": tokens, "id": range(4)})[columns].to_csv(sep=separator, index=False)
    assert list(from_file(text.encode(), "words.csv").tokens.values()) == tokens


def test_unquoted_quotation_marks_are_tokens():
    assert list(from_file(b'the\t0\n"\t1\nfilm\t2\n12"\t3\n', "words.tsv").tokens.values()) == [
        "the",
        '"',
        "film",
        '12"',
    ]


def test_alphabets_keep_spaces_and_new_lines():
    assert list(from_alphabet(r"\n ab").tokens.values()) == list("\n ab")
    assert "".join(from_alphabet(string.printable).tokens.values()) == string.printable
    assert from_alphabet("string.printable") == from_alphabet(string.printable)
    for alphabet in ("\n ab", "a\n b", "a b"):
        for text in (alphabet, alphabet + "\n", "\n".join(alphabet)):
            assert "".join(from_file(text.encode(), "x.txt").tokens.values()) == alphabet


def test_a_short_vocabulary_is_asked_where_it_starts(bring):
    assert asked(lambda: bring(Net(), vocabulary=WORDS[2:]))["first_id"].choices == ("0", "1", "2")
    model = bring(Net(), vocabulary=WORDS[2:], first_id=2)
    assert model.trace("the film").ids == [2, 3]
    assert asked(lambda: model.trace("the zebra film"))["unknown_id"].choices == ("none", "0", "1")
    for unknown, ids in {"none": [2, 3], 1: [2, 1, 3], "0": [2, 0, 3]}.items():
        assert bring(Net(), vocabulary=WORDS[2:], first_id=2, unknown_id=unknown).trace("the zebra film").ids == ids


@pytest.mark.parametrize("protocol", [0, 2, 5, "torch", "old torch"])
@pytest.mark.parametrize(
    "kept",
    [
        WORDS,
        IDS,
        OrderedDict(enumerate(WORDS)),
        {np.str_(word): np.int64(index) for word, index in IDS.items()},
        (IDS, dict(enumerate(WORDS))),
        {"word2idx": IDS, "max_len": 40},
        Namespace(itos=WORDS, stoi=IDS, min_freq=2),
    ],
    ids=range(7),
)
def test_a_pickled_vocabulary_is_read_as_data(tmp_path, kept, protocol):
    path = tmp_path / ("vocab.pt" if isinstance(protocol, str) else "vocab.pkl")
    if isinstance(protocol, str):
        torch.save(kept, path, _use_new_zipfile_serialization=protocol == "torch")
    else:
        path.write_bytes(pickle.dumps(kept, protocol))
    assert from_file(path.read_bytes(), path.name).tokens == dict(enumerate(WORDS))


@pytest.mark.parametrize("heading", ["token", "Word", "0", "Wörter", None])
@pytest.mark.parametrize("specials", [["<pad>", "<unk>"], ["a", "an"]], ids=str)
def test_a_heading_above_one_column_shifts_no_id(reading, heading, specials):
    content = pd.Series([*specials, *WORDS[2:]], name=heading).to_csv(index=False, header=bool(heading))
    assert reading(content, "words.csv").task.tokenizer.vocabulary == (*specials, *WORDS[2:])


@pytest.mark.parametrize("form", ["My words\n\ntoken\n{}", "sep=,\nword\n{}", "token,\n{},", "note;token\nx;{}"])
def test_a_title_or_another_column_changes_nothing(form):
    heading, _, row = form.rpartition("\n")
    content = "\n".join([heading, *map(row.format, WORDS[2:8])])
    assert from_file(content.encode(), "words.csv").tokens == dict(enumerate(WORDS[2:8]))


def test_a_pickle_that_holds_itself_is_refused():
    loop = {}
    loop.update(vocab=loop, stoi=loop, itos=loop)
    with pytest.raises(InputError, match="no vocabulary"):
        from_file(pickle.dumps(loop), "vocab.pkl")


def test_a_heading_is_no_token_where_the_model_has_an_id_to_spare(reading):
    assert reading("\n".join(["token", *WORDS[:-1]]), "words.csv").trace("the film").ids == [2, 3]


def test_a_vocabulary_beside_the_file_is_used_if_it_fits(load, tmp_path):
    (tmp_path / "model_vocab.json").write_text(json.dumps(WORDS[:3]))
    assert load(Net()).task.tokenizer is None
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS), "utf-8")
    assert noted(load(Net()), "Read: 12 tokens from vocab.txt")
    (tmp_path / "tokenizer.json").write_text(json.dumps(WORDS[::-1]))
    assert load(Net()).task.tokenizer is None


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "v.txt", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "v.txt", "not a text file"),
        ('{"a": 0,', "v.json", "not valid JSON"),
        ('{"rate": 0.1}', "v.json", "no vocabulary"),
        ('{"a": 1, "b": 1}', "v.json", "same id"),
        ('{"model": {"vocab": 3}}', "v.json", "not a usable tokenizer"),
        (b"\x80\x04]\x8c", "v.pkl", "damaged"),
        (pickle.dumps({"src_vocab": WORDS, "trg_vocab": ["le", "film"]}), "v.pkl", "several vocabularies"),
        ("the\nfilm\nthe", "v.txt", "twice"),
        ("the\n\nfilm", "v.txt", "Line 2"),
        ("the 0\nfilm 1\nwas\nnot 3", "v.txt", "'was'"),
        ("the\nend", "v.txt", f"{ROWS} ids, but v.txt has 2"),
        (string.ascii_letters, "v.txt", f"{ROWS} ids, but v.txt has 52"),
    ],
    ids=range(13),
)
def test_a_bad_vocabulary_is_refused(reading, content, name, message):
    with pytest.raises(InputError, match=message):
        reading(content, name)
