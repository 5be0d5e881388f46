"""One training step: loading its batch, fitting it into memory, and finding its gradients."""
