"""Reasons to turn a request away, besides bad input."""

from farwatch.errors import FarwatchError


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
