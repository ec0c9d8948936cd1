"""The bookkeeping of the KV cache and the media store. It deals in integers only: the engine holds the tensors.

A *row* is one position of a model's input. Its *key* says what it was computed from, and is not an attention key.
Start with `sequence` and `prefix`.
"""
