"""Numbers and names, worded for people."""

from collections.abc import Sequence
from datetime import UTC, datetime


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def currency_sign(currency: str = "USD") -> str:
    """`currency` is an ISO 4217 code. One with no sign that everyone knows stands for itself."""
    return {"USD": "$", "EUR": "€", "GBP": "£"}.get(currency, currency)


def money(amount: float, currency: str = "USD", *, decimals: int | None = None) -> str:
    """Estimates are given in whole units, but for small ones, which rounding would hide."""
    if decimals is None:
        decimals = 2 if 0 < round(abs(amount), 2) < 10 else 0
    sign = currency_sign(currency)
    minus = "-" if round(amount, decimals) < 0 else ""
    return f"{minus}{sign}{' ' * sign.isalpha()}{abs(amount):,.{decimals}f}"


def span(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def some(names: Sequence[str], shown: int = 5) -> str:
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def change(before: object, after: object) -> str:
    return str(before) if before == after else f"{before} → {after}"


def printable(text: str) -> str:
    """Spells out control characters, which could redraw a terminal or reorder a page."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
