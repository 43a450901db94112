"""Benchmarks the generated JavaScript modules against ONNX Runtime Web and jax-js, in one Chromium."""
