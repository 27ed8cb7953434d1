"""The run loop of every executor: segments become tasks, which workers commit in scratch."""
