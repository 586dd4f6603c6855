"""Errors that reach the user as one line, with no traceback."""


class RebalancerError(Exception):
    """The message names the cause and, where there is one, the fix."""

    exit_code = 1


class InputError(RebalancerError):
    """Bad usage, or a file that cannot be used."""

    exit_code = 2


class ClusterError(RebalancerError):
    """The API server could not be reached, or refused."""
