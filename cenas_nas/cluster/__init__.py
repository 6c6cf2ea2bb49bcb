"""Where the work is done: in this process, in local worker processes, or on Ray."""
