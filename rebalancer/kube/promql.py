"""Keeps old samples out of a PromQL query.

Prometheus has the parameter lookback_delta for this, but Google's managed service refuses it.
"""

import re
from datetime import timedelta

_STRING = r""" "(?:\\.|[^"\\])*+" | '(?:\\.|[^'\\])*+' | `[^`]*+` """
_MATCHERS = rf"\{{ (?: {_STRING} | [^}}] )*+ \}}"
_SELECTOR = rf"(?> [a-z_:][\w:]*+ (?: \s* {_MATCHERS} )? | {_MATCHERS} )"
_COMMENT = re.compile(rf"(?P<string> {_STRING} ) | \#.*", re.VERBOSE)
# All but the last alternative match what only looks like a selector, so that it is passed over.
_TOKEN = re.compile(
    rf"""
      {_STRING} | \[ [^\]]*+ \] | \.? \d [\w.]*+
    | (?: by | without | on | ignoring | group_left | group_right ) \s* \( (?: {_STRING} | [^)] )*+
    | (?P<bare_group> group_left | group_right ) (?! [\w:] )
    | (?: and | or | unless | atan2 | bool | offset | inf | nan ) (?! [\w:] )
    | (?: timestamp | absent ) [\s(]*? \( \s* {_SELECTOR} (?= \s* \) )
    | {_SELECTOR} (?= \s* (?: [(\[@] | (?: by | without | offset ) \b ) )
    | (?P<selector> {_SELECTOR} )
    """,
    re.VERBOSE | re.IGNORECASE,
)


def without_stale_samples(query: str, max_age: timedelta) -> str:
    """Each plain selector keeps only its recent samples.

    One with a range, an offset or an @ says itself how far back it looks, and stays as it is.
    """

    def guarded(token: re.Match[str]) -> str:
        if token["bare_group"]:
            return f"{token[0]}()"  # A guard's bracket would be read as its list of labels.
        if not (selector := token["selector"]):
            return token[0]
        return f"({selector} and time() - timestamp({selector}) <= {max_age.total_seconds()})"

    return _TOKEN.sub(guarded, _COMMENT.sub(r"\g<string>", query))
