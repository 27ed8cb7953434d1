"""From YAML to validated settings and ops."""
