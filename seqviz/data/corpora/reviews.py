"""Generated reviews with negation, contrast and filler, so that a sentiment model can be trained with no network."""

import random

import pandas as pd

from seqviz.data.corpora import Source, Splits
from seqviz.data.corpus import split


def _list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


# Each pair is (negative, positive).
_ADJECTIVES = (
    _list("""bad, awful, terrible, horrible, dull, boring, bland, poor, weak, mediocre, disappointing, dreadful, lousy,
    tedious, annoying, stupid, pointless, forgettable, lame, messy, ugly, painful, flat, stale, tired, clumsy, shallow,
    predictable, lifeless, rude, dirty, slow, greasy, tasteless, overpriced, disgusting, unpleasant, useless, broken,
    sloppy, uncomfortable, noisy, pathetic, confusing, unfriendly, soggy, burnt, cold, filthy, inedible, worthless"""),
    _list("""good, great, excellent, wonderful, brilliant, superb, lovely, charming, delightful, amazing, fantastic,
    enjoyable, funny, beautiful, moving, clever, fresh, perfect, impressive, memorable, engaging, exciting, fun, nice,
    satisfying, entertaining, interesting, powerful, smart, terrific, friendly, clean, delicious, tasty, helpful,
    pleasant, comfortable, attentive, reliable, awesome, outstanding, welcoming, cozy, generous, warm, solid"""),
)
_VERBS = (
    [("hate", "hated"), ("dislike", "disliked"), ("regret", "regretted")],
    [("love", "loved"), ("like", "liked"), ("enjoy", "enjoyed"), ("recommend", "recommended"), ("adore", "adored")],
)
_NOUNS = (
    _list("a mess, a disaster, a waste of time, a waste of money, a failure, a disappointment, a bore, a letdown"),
    _list("a delight, a masterpiece, a joy, a treat, a gem, a success, a pleasure, worth it, worth the money"),
)
_VERDICTS = (
    _list("never again, avoid it, I want a refund, we won't be back, I will not come back, save your money"),
    _list("highly recommended, we will be back, I would go again, don't miss it, can't wait to return, five stars"),
)
_SUBJECTS = _list("""it, this, the movie, the film, this movie, this film, the plot, the story, the acting, the ending,
    the script, the cast, the music, the book, the show, the food, the service, the meal, the staff, the restaurant,
    the pizza, the soup, the waiter, the coffee, the hotel, the room, the place, the product, the game, the album""")
_DEGREES = _list("very, really, so, quite, rather, pretty, truly, absolutely, simply, just, incredibly, utterly")
_FILLER = _list("""to be honest, in my opinion, all in all, on the whole, I have to say,
    for what it is, as it turns out,
    we went there on a weekday, I saw it with a friend, it is about two hours long, my sister came along,
    we sat near the window, it came out last year, I ordered it online, the story is set in a small town""")
_TURNS = _list("""{} but {}, {}; but {}, {} yet {}, although {}; {}, even though {}; {}, {}. However; {},
    at first {} but then {}, {} at first but later {}, {} but in the end {}, I had heard that {} but {}""")


def _quality(rng: random.Random, positive: bool) -> str:
    """What something is, such as "not very good" or "a treat"."""
    roll = rng.random()
    if roll < 0.3:
        word = rng.choice((_ADJECTIVES if rng.random() < 0.85 else _NOUNS)[not positive])
        return rng.choice(_list("not {}, not {}, not {}, not that {}, not at all {}, not {} at all, never {}")).format(
            word
        )
    if roll < 0.4:
        return rng.choice(_NOUNS[positive])
    words = " and ".join(rng.sample(_ADJECTIVES[positive], rng.choice((1, 1, 1, 2))))
    return f"{rng.choice(_DEGREES)} {words}" if rng.random() < 0.35 else words


def _clause(rng: random.Random, positive: bool) -> str:
    roll, subject = rng.random(), rng.choice(_SUBJECTS)
    if roll < 0.2:
        return _quality(rng, positive)
    if roll < 0.3:
        return f"{rng.choice(('I', 'we', 'I really'))} {rng.choice(rng.choice(_VERBS[positive]))} {subject}"
    if roll < 0.38:
        negation = rng.choice(("didn't", "did not", "don't", "do not", "didn't really"))
        return f"{rng.choice(('I', 'we'))} {negation} {rng.choice(_VERBS[not positive])[0]} {subject}"
    clause = f"{subject} {rng.choice(('was', 'is'))} {_quality(rng, positive)}"
    return clause.replace("s not", "sn't") if rng.random() < 0.4 else clause


def review(rng: random.Random, positive: bool) -> str:
    """One review. After a turn such as "but", the later clause decides."""
    roll, text = rng.random(), _clause(rng, positive)
    if roll < 0.3:
        text = rng.choice(_TURNS).replace(";", ",").format(_clause(rng, not positive), text)
    elif roll < 0.5:
        text = _clause(rng, positive) + rng.choice((" and ", ", ", ". ")) + text
    elif roll < 0.56:
        text += rng.choice((", ", ". ")) + rng.choice(_VERDICTS[positive])
    while rng.random() < 0.3:
        text = rng.choice((", ", ". ")).join(rng.sample((text, rng.choice(_FILLER)), 2))
    return text + rng.choice(("", "", ".", ".", "!"))


def generate(count: int = 12_000) -> Splits:
    rng = random.Random(0)
    rows = [(review(rng, bool(index % 2)), ("negative", "positive")[index % 2]) for index in range(count)]
    return split(pd.DataFrame(rows, columns=["text", "label"]))


SAMPLES = (
    "the movie was not bad at all",
    "dull at first but wonderful in the end",
    "I didn't enjoy a single minute of it",
    "The soup arrived cold and our waiter never came back.",
    "I wanted to love this film, and the cast does its best, but the story goes nowhere.",
)
REVIEWS = Source(
    "reviews",
    "Generated reviews",
    "classify",
    generate,
    credit="Reviews generated from seqviz's own templates, labelled by rule.",
    defaults={"vectors": "sentiment-lstm", "epochs": 2, "recurrent_dropout": 0.2},
    samples=SAMPLES,
)
SOURCES = (REVIEWS,)
