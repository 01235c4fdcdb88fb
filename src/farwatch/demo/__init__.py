"""The simulated plant that `farwatch demo` replays, or runs live."""
