"""From labelled recordings to batches."""
