"""The metrics of the DCASE challenges, from one sweep over all thresholds."""
