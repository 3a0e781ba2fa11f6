"""The stepping view: the same in the app, a notebook and an HTML file."""
