"""Video: decoding it, for cameras and files alike, and showing a clip to a model as one input."""
