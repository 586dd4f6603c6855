import pytest

from rebalancer.words import money


@pytest.mark.parametrize(
    ("amount", "currency", "decimals", "said"),
    [
        (1745.4, "USD", None, "$1,745"),
        (0, "USD", None, "$0"),
        (0.4, "USD", None, "$0.40"),
        (9.999, "USD", None, "$10"),
        (-0.001, "USD", None, "$0"),
        (-146, "EUR", None, "-€146"),
        (146, "CHF", None, "CHF 146"),
        (0.192, "GBP", 3, "£0.192"),
    ],
)
def test_money_has_its_currency(amount, currency, decimals, said):
    assert money(amount, currency, decimals=decimals) == said
