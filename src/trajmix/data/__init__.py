"""Files, wide and long layouts, formulas and the validated panel."""
