"""seqviz: see inside recurrent networks. Start it with `seqviz` or `streamlit run app.py`."""

from seqviz.ui import shell

shell.main()
