"""The machine's side of a run: scratch space, child processes, the CPU and its memory."""
