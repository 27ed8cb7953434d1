"""The default executor: worker processes on this machine."""
