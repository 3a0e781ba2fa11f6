import random

import pandas as pd

from seqviz.data.corpus import OPENING, text_keys


def test_texts_share_a_key_only_if_they_differ_in_case_or_spacing_alone():
    rng, pieces = random.Random(0), ["a", "A", "b", " ", "\n ", "<br />", "<BR />"]
    texts = ["so " * rng.choice([0, OPENING - 1, OPENING]) + "".join(rng.choices(pieces, k=5)) for _ in range(400)]
    plain = pd.Series([" ".join(text.lower().replace("<br />", " ").split()) for text in texts])
    assert text_keys(pd.Series(texts)).tolist() == plain.factorize()[0].tolist()
    assert text_keys(pd.Series(["one", "two"], [7, 3])).to_dict() == {7: 0, 3: 1}
