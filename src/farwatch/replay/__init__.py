"""Files through the engine."""

from farwatch.replay.run import Progress, replay, replay_logs

__all__ = ["Progress", "replay", "replay_logs"]
