"""The bookkeeping of the KV cache and the media store. It deals in integers only: the engine holds the tensors."""
