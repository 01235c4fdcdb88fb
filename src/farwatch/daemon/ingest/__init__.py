"""Rows and ground truth on their way to the store and to each unit's engine."""
