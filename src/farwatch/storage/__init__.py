"""What each stored format is, apart from the classes that hold its values today.

The names and meanings here are promises to files that already exist. docs/formats.md says how to
change a format.
"""
