"""Entry-point discovery, the registries and the hooks."""
