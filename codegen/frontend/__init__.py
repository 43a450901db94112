"""Reads manifests and turns them into the IR. No other package sees their schema."""
