"""The least that a Streamlit page with PyTorch and Altair has to do."""

import altair as alt
import pandas as pd
import streamlit as st
import torch

st.altair_chart(alt.Chart(pd.DataFrame({"x": torch.arange(3).numpy()})).mark_rect().encode(x="x:O", color="x:Q"))
