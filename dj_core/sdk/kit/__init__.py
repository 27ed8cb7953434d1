"""The conformance kit: one list of named checks, behind `dj pack check` and pytest."""
