"""Puts verified bundles on the Hub."""
