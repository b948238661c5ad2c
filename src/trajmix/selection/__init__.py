"""Choosing among models: candidates, the search over them, the recommendation, and tests of it."""
