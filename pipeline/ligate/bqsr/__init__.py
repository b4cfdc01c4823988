"""Base quality score recalibration: count errors by covariate, make a table of them, and rewrite qualities from it."""
