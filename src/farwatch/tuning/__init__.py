"""Choosing thresholds and testing rules: `roc`, `calibrate` and `test`."""
