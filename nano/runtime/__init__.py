"""Runs a compiled program on the CPU, on CUDA, in numpy, or with its layers streamed from disk."""
