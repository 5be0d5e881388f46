"""From the frame scores of a network to events."""
