"""HTTP: the API, the metrics and the dashboard."""
