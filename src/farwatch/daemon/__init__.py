"""The engine as a service: a store, sources, sinks and an HTTP API.

The store holds facts: samples, fault windows, and the alerts that were reported. Counts are derived
from them, one `Unit` at a time, and can always be derived again. One thread, the `Worker`, changes
anything, and answers only after its commit.
"""
