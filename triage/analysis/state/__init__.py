"""What a process's calls show at one event: work in flight, memory, and the problems in them."""
