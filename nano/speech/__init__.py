"""Recognition, synthesis, voice activity, turns and sound devices. It knows nothing of graphs."""
