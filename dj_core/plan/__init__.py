"""The immutable plan, its visitors and its passes."""
