"""What the recorded calls show: work in flight, memory, and the problems in them."""
