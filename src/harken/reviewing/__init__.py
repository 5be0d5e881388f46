"""Checking candidates one by one, in a browser."""
