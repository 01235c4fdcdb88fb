"""Reasons to turn a request away, besides bad input."""

from farwatch.errors import FarwatchError, InputError


class Refusal(FarwatchError):
    status = 400


class NotFoundError(Refusal):
    status = 404


class ConflictError(Refusal):
    status = 409


class TooLargeError(Refusal):
    status = 413


class BusyError(Refusal):
    status = 429


class InternalError(Refusal):
    status = 500


class UnavailableError(Refusal):
    status = 503


class ReusedKeyError(Refusal):
    status = 422


class StalledError(Refusal):
    status = 408


class AheadError(InputError):
    """Many rows are all in the future, so the daemon's own clock may be the wrong one."""
