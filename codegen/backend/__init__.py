"""Emits a bundle from scheduled kernels: WGSL, the plan, JavaScript and the card."""
