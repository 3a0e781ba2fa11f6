"""What a file leaves open is asked, what is skipped is counted, and the rest is read as written."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqviz
from seqviz.data.layout import Layout
from seqviz.data.tables import decode, from_frame, read_sheet
from seqviz.questions import Ambiguous
from seqviz.tasks.files import OwnData

REVIEWS = [(f"visit {n} was {word}", label) for n in range(20) for word, label in [("fine", "pos"), ("poor", "neg")]]
DAYS = [f"2024-01-{day:02}" for day in range(1, 21)]


@pytest.fixture(autouse=True)
def scratch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def rows_of(text, name="a.csv", task=None, columns=None, **how):
    return list(OwnData.from_bytes(text.encode(), name, task, **how).rows(columns).itertuples(index=False, name=None))


def asked(read):
    with pytest.raises(Ambiguous) as doubt:
        read()
    [question] = pickle.loads(pickle.dumps(doubt.value)).questions
    assert all(choice in str(doubt.value) for choice in question.choices)
    return question.key, question.choices


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]) | st.sampled_from("€é\n,")))
def test_valid_utf8_is_never_misread(text):
    assert decode(f"text\n{text}".encode(), "a.csv") == f"text\n{text}"


def test_one_accent_late_in_a_long_file_decides():
    text = "plain words,pos\n" * 30_000 + "costs €20,neg\n"
    assert decode(text.encode(), "a.csv") == decode(text.encode("cp1252"), "a.csv") == text


@pytest.mark.parametrize(
    ("encoding", "row"),
    [("gbk", "这家饭店的菜很好吃,好评"), ("cp1251", "очень вкусный суп,хорошо"), ("shift_jis", "とても美味しい,良い")],
)
def test_other_encodings_are_read(encoding, row):
    text = "text,label\n" + f"{row}\n" * 20
    assert decode(text.encode(encoding), "a.csv") == text


@pytest.mark.parametrize("separator", ["\t", ","])
def test_stray_quotation_marks_swallow_no_rows(separator):
    rows = list(REVIEWS)
    rows[5], rows[8], rows[30] = ('"best ever', "pos"), ('a screen of 15"', "neg"), ('"Great" it was not', "neg")
    assert rows_of(lines([("text", "label"), *rows], separator)) == rows


def test_a_quoted_cell_may_span_lines_that_hold_separators():
    rows = [*REVIEWS, ("Well, hello\nand, you know\ngoodbye", "pos")]
    assert rows_of(pd.DataFrame(rows, columns=["text", "label"]).to_csv(index=False)) == rows


def test_many_unquoted_separators_are_refused_at_the_first():
    rows = [(text.replace(" was", ", was") if n % 3 else text, label) for n, (text, label) in enumerate(REVIEWS)]
    Path("commas.csv").write_text(lines([("text", "label"), *rows]), "utf-8")
    for read in (seqviz.train, lambda path: seqviz.evaluate("sentiment-lstm", path)):
        with pytest.raises(seqviz.InputError, match=r"Line 3 of commas\.csv has more cells"):
            read("commas.csv")


def test_a_file_that_would_lose_many_rows_is_refused():
    table = pd.DataFrame(REVIEWS + [(f"unlabelled {n}", "") for n in range(20)], columns=["text", "label"])
    with pytest.raises(seqviz.InputError, match=r"20 of the 60 rows .* \(20: no label\)"):
        OwnData.of(table).corpus()


def test_two_columns_that_could_be_the_label_are_a_question():
    rows = [(n, "ab"[n % 2], text, n % 5) for n, (text, _) in enumerate(REVIEWS)]
    text = lines([("id", "category", "review", "stars"), *rows])
    assert asked(lambda: rows_of(text)) == ("label", ("category", "stars"))
    assert rows_of(text, columns={"label": "STARS"})[3] == (REVIEWS[3][0], "3")
    assert rows_of(text.replace("stars", "label"))[3] == (REVIEWS[3][0], "3")


def test_two_sheets_are_a_question_and_the_card_keeps_the_answer():
    with pd.ExcelWriter("book.xlsx") as writer:
        for name, rows in {"notes": REVIEWS[:2], "final": REVIEWS[:30], "old": REVIEWS}.items():
            pd.DataFrame(rows, columns=["said", "mood"]).to_excel(writer, sheet_name=name, index=False)
    assert asked(lambda: seqviz.train("book.xlsx")) == ("sheet", ("final", "old"))
    told = []
    seqviz.train("book.xlsx", sheet="final", epochs=1, progress=lambda line, _: told.append(line)).save("m.safetensors")
    report = seqviz.load("m.safetensors").card.report
    assert (report.sheet, report.rows, report.columns) == ("final", 30, {"text": "said", "label": "mood"})
    assert report.lines()[0] in told


def test_labelled_lines_in_a_text_file_are_a_question_and_prose_is_not():
    text = lines(REVIEWS, "\t")
    assert asked(lambda: rows_of(text, "a.txt")) == ("task", ("generate", "classify"))
    assert rows_of(text, "a.txt", "classify") == REVIEWS
    prose = "".join(f"On day {n}, it rained{', and then it stopped' * (n % 2)} at {n} o'clock.\n" for n in range(60))
    assert OwnData.from_bytes(prose.encode(), "a.txt").task.name == "generate"


def test_pairs_go_from_left_to_right_and_keep_their_first_row():
    pairs = [(f"Katze {n}", f"cat {n}") for n in range(30)]
    assert rows_of(lines([("German", "English"), *pairs])) == rows_of(lines(pairs, "\t"), "a.tsv") == pairs


def test_a_first_row_like_any_other_is_a_question():
    pairs = [(letter * 3, letter.upper() * 4) for letter in "abcdefghijkl"]
    assert asked(lambda: rows_of(lines(pairs), task="translate"))[0] == "header"
    assert rows_of(lines(pairs), task="translate", header=False) == pairs
    assert rows_of(lines(pairs), task="translate", header=True) == pairs[1:]


SENTENCES = [(f'Club{n} said " Oslo', "B-org O O B-place") for n in range(12)]
WORDS = [list(zip(text.split(), tags.split(), strict=True)) for text, tags in SENTENCES]
QUOTED = [[(word.replace('"', '""""'), tag) for word, tag in words] for words in WORDS]
TAGGED = {
    "tabs.conll": " \t\n".join(lines(words, "\t") for words in WORDS),
    "spaces.conll": "-DOCSTART- O\n\n" + "\n\n".join(lines(words, " ") for words in WORDS),
    "tabs.tsv": "word\ttag\n" + "\n".join(lines(words, "\t") for words in WORDS),
    "numbered.csv": "sentence,word,tag\n" + lines((n, *word) for n, words in enumerate(QUOTED) for word in words),
    "first.csv": "Sentence #,Word,Tag\n"
    + lines((f"Sentence: {n}" * (at == 0), *word) for n, words in enumerate(QUOTED) for at, word in enumerate(words)),
    "gaps.csv": "token,tag\n" + ",\n".join(map(lines, QUOTED)),
}


@pytest.mark.parametrize("name", TAGGED)
def test_words_are_grouped_into_their_sentences(name):
    assert rows_of(TAGGED[name], name, "tag") == SENTENCES


def test_several_columns_of_tags_are_a_question():
    text = "\n".join(lines([(word, "NN", tag) for word, tag in words], " ") for words in WORDS)
    assert asked(lambda: rows_of(text, "a.conll")) == ("tags", ("column 2", "column 3"))


def numbers(text):
    return read_sheet(text.encode(), "a.csv", Layout(numbers=True))


def test_titles_units_and_totals_are_counted_and_left_out():
    days = list(zip(DAYS, range(20), strict=True))
    sheet = numbers(lines([("Meter 7",), ("when", "used"), ("", "kWh"), *days, ("Total", 190)]))
    assert sheet.cells.to_dict("list") == {"when": DAYS, "used": [str(n) for n in range(20)]}
    assert sheet.skipped == {"above the table": 1, "units": 1, "a total": 1}
    table = pd.DataFrame([*days, ("Total", 190)], columns=["when", "used"])
    assert from_frame(table, numbers=True).skipped == {"a total": 1}
    assert len(numbers(lines((f"{day}T00:00:00", 1.5) for day in DAYS)).cells) == 20


def test_one_column_keeps_its_empty_rows_and_its_decimal_commas():
    assert numbers("used\n1,50\n\n2,25\n3,75\n4\n\n").cells["used"].tolist() == ["1,50", "", "2,25", "3,75", "4"]
    with pytest.raises(seqviz.InputError, match="one number or two"):
        numbers("1,50\n2,25\n3,75\n")


def test_numbers_and_dates_that_are_already_typed_stay_so():
    series = pd.Series([2.104, np.nan, 3], pd.date_range("2024-01-01", periods=3), name="used")
    book = io.BytesIO()
    series.rename_axis("date").to_excel(book)
    for sheet in (from_frame(series, numbers=True), read_sheet(book.getvalue(), "a.xlsx", Layout(numbers=True))):
        assert sheet.cells["date"].tolist() == series.index.tolist()
        np.testing.assert_array_equal(sheet.cells["used"], series)


def test_half_an_emoji_in_json_is_replaced():
    text = "".join(f'{{"text": "{text} \\ud83d", "label": "{label}"}}\n' for text, label in REVIEWS)
    assert OwnData.from_bytes(text.encode(), "a.jsonl").corpus().train["text"].str.endswith("\ufffd").all()


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"text": ["good", "Good", "GOOD", "gOOd", "fine", "bad", "Bad", "BAD", "bAd", "poor"]}).assign(
            label=[*"ppppp", *"nnnnn"]
        ),
        pd.Series([text for text, _ in REVIEWS]),
        ["good", "bad"],
    ],
)
def test_data_that_cannot_be_learned_gets_a_message(data):
    with pytest.raises(seqviz.InputError):
        seqviz.train(data, epochs=1)


def test_a_table_is_predicted_and_scored_by_the_columns_of_training():
    table = pd.DataFrame(REVIEWS, columns=["a", "b"]).assign(text="other words", c="x")[::-1]
    model = seqviz.train(table, columns={"text": "a", "label": "b"}, epochs=2)
    expected = model.predict(table["a"].tolist()).set_axis(table.index)
    for inputs in (table, table["a"], table[["a"]].set_axis(["anything"], axis=1)):
        pd.testing.assert_frame_equal(model.predict(inputs), expected)
    assert seqviz.evaluate(model, table)["accuracy"] == (expected.idxmax(axis=1) == table["b"]).mean()
    assert seqviz.evaluate(model, table.assign(b=["", *table["b"][1:]]))["rows_skipped"] == 1


def test_examples_to_try_differ():
    table = pd.DataFrame([*REVIEWS, *[(word, "pos") for word in "abcdefghij"] * 9], columns=["text", "label"])
    samples = OwnData.of(table).corpus().samples
    assert len(set(samples)) == len(samples) > 1
