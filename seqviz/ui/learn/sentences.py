"""The lessons about what a sentence means: word order, looking ahead, and a mistake."""

import pandas as pd
import streamlit as st

from seqviz.charts.explain import attribution_bars
from seqviz.charts.lessons import HEIGHT
from seqviz.lessons import ahead, mistakes, order
from seqviz.runs.workspace import Workspace
from seqviz.ui import caches, stepper
from seqviz.ui.explain.scene import chart, quoted
from seqviz.ui.explain.tokens import markup, tints
from seqviz.ui.learn.parts import choice, opening, typed

CONCERTS = (
    "The concert was boring at first but then terribly exciting",
    "The concert was exciting at first but then terribly boring",
)
ONE_WORD_LATER = "I like that idea"


def word_order(workspace: Workspace) -> None:
    model = caches.model(workspace, "sentiment-lstm")
    card = opening(
        "A **bag of words** gives each word a score and adds them up. It is quick, and often right. But it cannot know "
        "that what follows “but” counts for more, or that “terribly” only strengthens the word after it.",
        "A recurrent network meets each word with a state that holds the words before, so the same word can do "
        "different things in different places.",
        "Both readers below come from one trained LSTM. For the bag, it is shown each word alone, and its answers are "
        "added up as log-odds. All that the bag lacks is the context.",
        attempt="These two use the same words. Write another pair that does, such as “good, not bad” and "
        "“bad, not good”.",
    )
    with card:
        texts = [typed(f"Sentence {number}", text, f"order-{number}") for number, text in enumerate(CONCERTS, 1)]
        first, second = tables = [order.opinions(model, text) for text in texts]
        a, b = (table["reader"].iloc[-1] for table in tables)
        if not order.same_bag(first, second):
            st.markdown("These two have different words, so even the bag can tell them apart. Reorder the same words.")
        else:
            outcome = "opposite verdicts" if (a > 0.5) != (b > 0.5) else "the same verdict too"
            st.markdown(
                f"The bag has to give both **{_verdict(first['bag'])}**. The LSTM gives {outcome}: "
                f"**{_verdict(first['reader'])}** and **{_verdict(second['reader'])}**."
            )
    for table in tables:
        rows = _reader("Bag of words", table, "alone", "bag") + _reader("LSTM", table, "reader", "reader")
        st.html(f'<div class="readers">{rows}</div>')
    st.caption(
        "Blue is positive and orange negative. The bag's words are tinted by their own scores; the LSTM's, by its "
        "verdict so far."
    )


def _verdict(chances: pd.Series) -> str:
    last = chances.iloc[-1]
    return f"positive {last:.2f}" if last > 0.5 else f"negative {1 - last:.2f}"


def _reader(name: str, table: pd.DataFrame, tinted: str, judged: str) -> str:
    colours = tints(2 * table[tinted] - 1, signed=True, limit=1)
    words = markup(table["token"].tolist(), colours, titles=[f"positive {chance:.2f}" for chance in table[tinted]])
    return f"<div>{name}</div><b>{_verdict(table[judged])}</b>{words}"


def directions(workspace: Workspace) -> None:
    models = [caches.model(workspace, name) for name in ("tagging-lstm", "tagging-bilstm")]
    card = opening(
        "Some words are explained only by what follows. “That” is a determiner in “I like that idea”, and a "
        "conjunction in “I like that you came”. A network that reads left to right has seen the same three words in "
        "both, so it has to give both the same tag.",
        "A **bidirectional** network runs a second cell from right to left, and tags each word from both states. It "
        "needs the whole text first, so it can label a sentence but cannot write one.",
        "Below are two part-of-speech taggers. The first reads one way, and the second both ways.",
        attempt="Change “idea” to “you came”, and watch the two tags under “that”.",
    )
    with card:
        text = typed("Your sentence", ONE_WORD_LATER, "directions")
        table = ahead.second_thoughts(models[0], models[1], text)
        if table.empty:
            st.markdown("The two agree on every word here. Look for a word that could be two things until the next.")
        else:
            row = table.iloc[0]
            one, two, early = (
                ahead.PARTS_OF_SPEECH.get(row[name], row[name]) for name in ("one_way", "two_way", "early")
            )
            cause = (
                f"Cut off after that word, the two-way tagger says {early}, so the later words decided it."
                if early != two
                else "It says so even without the later words, so here the two have simply learned differently."
            )
            st.markdown(f"Read one way, {quoted(row['word'])} is **{one}**. Read both ways, it is **{two}**. {cause}")
    step = None if table.empty else int(table["step"].iloc[0])
    stepper.show([model.trace(text) for model in models], "directions-player", step=step)


def mistake(workspace: Workspace) -> None:
    model, traps = caches.model(workspace, "sentiment-lstm"), {trap.text: trap for trap in mistakes.TRAPS}
    card = opening(
        "A network picks up whatever patterns lowered its loss. “Can't recommend” is usually a complaint, so "
        "that is a good rule, until a sentence uses the same words to mean the opposite.",
        "To find out why it went wrong, ask what each word did to the chance of the right answer. The chart asks in "
        "two ways: by fading all the words in from blanks (**integrated gradients**), and by **leaving out** one word "
        "at a time.",
        "Gates let a network remember a word. They cannot tell it what an idiom means; only examples can.",
        attempt="Pick a sentence, and guess which word misleads the LSTM before you look.",
    )
    with card:
        trap = traps[choice("Sentence", list(traps), "trap")]
        inquest = mistakes.inquest(model, trap)
        st.markdown(
            f"This is {trap.label}. {trap.reason} The LSTM gets it **{'right' if inquest.right > 0.5 else 'wrong'}**: "
            f"it gives “{trap.label}” a chance of **{inquest.right:.2f}**."
        )
    culprit, key = inquest.culprit, inquest.key
    should = (
        "That is the very word that should have settled it."
        if culprit["token"] == trap.key
        else f"{quoted(trap.key)}, which should have settled it, is worth {key['integrated']:+.2f}."
    )
    st.markdown(
        f"By integrated gradients, **{quoted(culprit['token'])}** pulls hardest the wrong way "
        f"({culprit['integrated']:+.2f}). {should} "
        f"“{trap.lookalike}” means the opposite; its chance of “{trap.label}” is {inquest.lookalike:.2f}."
    )
    title = f"What each word did to the chance of “{trap.label}”"
    chart(attribution_bars(inquest.words).properties(title=title, height=HEIGHT))
