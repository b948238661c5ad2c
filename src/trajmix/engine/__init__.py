"""The mixture likelihood, its data layouts, the optimiser and the start search. Arrays only, no data frames.

Axes are named alike throughout: K classes, B rows of the batch, D data sets, n subjects, p free parameters, m columns
of the curve, q random effects. Where classes share a covariance, its class axis has length one.
"""
