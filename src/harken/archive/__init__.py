"""Detecting in many recordings: jobs, result folders and Ray."""
