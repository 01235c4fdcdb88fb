"""The rules. Arrays go in and events come out: no files, no clock and no YAML.

Start with `loop`, which takes one sample through the other modules. `tables` lays out the state,
and `monitor` is the Python object that owns it.
"""
