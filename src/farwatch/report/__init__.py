"""The report for people and for spreadsheets. `engine.document` makes its data."""
