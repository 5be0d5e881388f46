"""Uncompressed audio. It is read without FFmpeg, which trusts sizes that are often wrong."""
