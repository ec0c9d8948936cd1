"""Builds bundles from checkpoints. The work is done in a child process, whose memory and TVM go when it ends."""
