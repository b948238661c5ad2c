"""Standard errors, checks of one fit, and three-step estimators."""
