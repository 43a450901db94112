"""Emits a shader: the lowered program, the accessors, and the library functions that they call."""
