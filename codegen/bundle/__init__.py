"""The bundle format: its files and digests, verified reading, and atomic writes."""
