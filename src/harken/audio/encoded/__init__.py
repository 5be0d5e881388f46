"""Audio that FFmpeg decodes."""
