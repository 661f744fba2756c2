"""What both readers and the analysis know about HIP and ROCm."""
