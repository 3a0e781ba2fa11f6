"""Splits for data whose order matters: what is held out comes after all that is trained on."""

import pandas as pd


def split_in_order(text: str, validation: float, test: float) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The lines of three runs of `text`. The second and third start at these shares of its characters."""
    first, second = int(len(text) * validation), int(len(text) * test)
    return lines(text[:first]), lines(text[first:second]), lines(text[second:])


def lines(text: str) -> pd.DataFrame:
    return pd.DataFrame({"text": text.split("\n")}, dtype="str")
