"""Times the shaders of a bundle against a plain copy."""
