"""Nodes and a tool for ROS 2 topics. VideoSource reads its cameras. docs/ros.md is the manual."""
