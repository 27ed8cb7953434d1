"""An opt-in pass and a run observer."""
