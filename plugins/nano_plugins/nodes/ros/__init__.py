"""Prompts from ROS 2, and answers and commands to it. Its cameras are a VideoSource's. docs/ros.md is the manual."""
