"""Describes the machine: its board, CPU, GPU, memory and sensors, and the plan for using its memory."""
