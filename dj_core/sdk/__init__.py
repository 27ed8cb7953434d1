"""Tools for pack authors: scaffold, conformance kit, index and install."""
