"""Other projects' checkpoints, with their tensors named as our networks name them. No torch."""
