"""A person's labelled texts, saved in the ways that people save them."""

import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqviz
from seqviz.data.corpus import split
from seqviz.tasks.files import OwnData

TEXTS = ["NA", "Très bon café, naïve “prix”", 'He said "no"; twice', "two\nlines", "null", "=1+1", "It costs 5 €"]
ROWS = pd.DataFrame(
    [
        (f"{text} {n}" if n else text, ("negative", "positive", "mixed")[i % 3])
        for n in range(5)
        for i, text in enumerate(TEXTS)
    ],
    columns=["text", "label"],
)
CLEAN = ROWS.to_csv(index=False)


def workbook(**sheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for name, rows in sheets.items():
            rows.to_excel(writer, sheet_name=name, index=False, startrow=2)
            writer.sheets[name]["A1"] = "Customer reviews"
            for cell in writer.sheets[name]["A"]:
                cell.data_type = "s"
    return buffer.getvalue()


def examples(content, name="reviews.csv", **how):
    corpus = OwnData.from_bytes(content, name, "classify").corpus(how)
    return [rows.to_numpy().tolist() for rows in (corpus.train, corpus.validation, corpus.test)]


SAVED = {
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": ROWS.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows.CSV": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "semicolons.csv": ("sep=;\n" + ROWS.to_csv(index=False, sep=";")).encode(),
    "title.csv": f"Reviews for 2026,\n,\n\n{CLEAN},\n\n".encode(),
    "spelling.csv": CLEAN.replace(",positive\n", ",Positive \n", 4)
    .replace("text,label", " Review ,SENTIMENT")
    .encode(),
    "unnamed.csv": ROWS.to_csv(index=False, header=False).encode(),
    "indexed.csv": ROWS[["label", "text"]].set_axis(["mood", "what they wrote"], axis=1).to_csv().encode(),
    "lines.jsonl": "\n\n".join(json.dumps(row) for row in ROWS.to_dict("records")).encode(),
    "book.xlsx": workbook(cover=ROWS[:1], data=ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_examples(name):
    clean = examples(CLEAN.encode())
    assert sorted(row for part in clean for row in part) == sorted(ROWS.to_numpy().tolist())
    assert examples(SAVED[name], name) == clean


def test_skipped_rows_are_counted_with_their_reason():
    extra = ",positive\nno label here,\nonce,rare\nan unquoted, comma,positive\n"
    skipped = OwnData.from_bytes((CLEAN + extra).encode(), "a.csv").corpus().skipped
    assert sorted(why[:8] for why in skipped) == ["a label ", "more cel", "no label", "no text"]
    assert set(skipped.values()) == {1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", ROWS.assign(label="fine").to_csv(index=False).encode(), "Every row has the label 'fine'"),
        ("a.csv", ROWS[:4].to_csv(index=False).encode(), "Too few rows"),
        ("a.csv", b"text,label\n", "Too few rows"),
        ("a.csv", b"", "empty"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0", "not a text file"),
        ("a.xlsx", CLEAN.encode(), "Excel workbook"),
        ("a.jsonl", b'{"text": "a"}\n[1]', "Line 2"),
        ("a.pdf", b"%PDF", "no reader for files ending in '.pdf'"),
        ("a.csv", ROWS.assign(b=ROWS["label"]).set_axis(["text", "a", "b"], axis=1).to_csv().encode(), "which column"),
    ],
)
def test_a_file_that_cannot_be_used_gets_its_cause(name, content, message):
    with pytest.raises(seqviz.InputError, match=message):
        OwnData.from_bytes(content, name).corpus()


@given(st.lists(st.integers(0, 60), min_size=100, max_size=300))
def test_the_split_is_stratified_and_copies_never_straddle_it(numbers):
    numbers = [*range(9), *numbers]
    rows = pd.DataFrame({"text": [f"Text {n}" if i % 2 else f"text  {n}" for i, n in enumerate(numbers)]})
    parts = split(rows.assign(label=[str(n % 3) for n in numbers]))
    seen = [{text.split()[1] for text in part["text"]} for part in parts]
    assert sum(map(len, seen)) == len(set(numbers)) and sum(map(len, parts)) == len(rows)
    assert all(set(part["label"]) == {"0", "1", "2"} for part in parts)


def test_the_vocabulary_comes_from_the_training_part_alone():
    rows = pd.DataFrame({"text": [f"word{n} common" for n in range(40)], "label": ["a", "b"] * 20})
    trained = {text.split()[0] for text in OwnData.of(rows).corpus().train["text"]}
    assert set(seqviz.train(rows, epochs=1).task.tokenizer.vocabulary) == {"<unk>", "common", *trained}
    assert len(trained) == 32
