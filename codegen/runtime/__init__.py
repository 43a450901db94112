"""Runs a bundle from its files, on wgpu, without importing the compiler."""
