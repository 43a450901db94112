"""Compares the shaders of a bundle with an oracle. It never imports the compiler."""
