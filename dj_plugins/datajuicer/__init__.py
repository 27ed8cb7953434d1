"""The bridge: runs the ops of an installed Data-Juicer that no pack provides."""
