"""The specification of a model, its fit, and what can be done with one."""
