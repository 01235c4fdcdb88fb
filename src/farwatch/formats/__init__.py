"""From files and in-memory tables to typed rows.

`files` opens a log and hands it to the reader for its format, which yields `Chunk`s: Arrow columns,
as written, that know their lines. `decode` turns a chunk into `Rows`: times, units, labels, scores.
"""
