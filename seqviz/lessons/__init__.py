"""What the lessons on the Learn page compute. Their words and controls are in `seqviz.ui.learn`."""
