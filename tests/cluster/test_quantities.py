from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rebalancer.cluster.quantities import amount, amounts, describe, is_gpu, nanos

seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("resource", "quantity", "expected"),
    [
        ("cpu", "250m", 250),
        ("cpu", "2", 2000),
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("cpu", 1e-05, 1),
        ("cpu", ".5", 500),
        ("cpu", "1.", 1000),
        ("cpu", "+1", 1000),
        ("cpu", "0", 0),
        ("cpu", "1n", 1),
        ("cpu", "1500u", 2),
        ("cpu", "123456789n", 124),
        ("memory", "1Ki", 1024),
        ("memory", "1k", 1000),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "1Ei", 2**60),
        ("memory", "400m", 1),
        ("memory", "1288490188800m", 1288490189),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "100Ei", 2**63 - 1),
        ("nvidia.com/gpu", "8", 8),
    ],
)
def test_amounts_are_exact_and_round_up(resource, quantity, expected):
    assert amount(resource, quantity) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "m",
        "1K",
        "1ki",
        "1GB",
        "1 Gi",
        "1\n",
        "1_0",
        "NaN",
        "inf",
        "1e",
        "1e3m",
        "\u0661",
        "1,5",
    ],
)
def test_what_is_not_a_quantity_is_named_in_the_error(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        nanos(text)


def test_each_resource_has_its_own_unit():
    assert amounts({"cpu": "1", "memory": "1"}) == {"cpu": 1000, "memory": 1}


@seeded
@given(st.integers(0, 10**6), st.sampled_from("kMG"))
def test_spellings_of_one_value_agree(number, suffix):
    power = "kMG".index(suffix) + 1
    assert (
        nanos(f"{number}{suffix}") == nanos(f"{number}e{3 * power}") == nanos(number * 1000**power)
    )
    assert amount("memory", f"{number}{suffix.upper()}i") == number * 1024**power


@seeded
@given(st.integers(0, 10**15))
def test_cpu_is_never_rounded_down(billionths):
    assert 0 <= amount("cpu", f"{billionths}n") * 10**6 - billionths < 10**6


@seeded
@given(st.text() | st.text("0123456789.+-eEinumkKMGTP", max_size=12) | st.floats())
def test_any_input_gives_a_64_bit_amount_or_a_value_error(quantity):
    with suppress(ValueError):
        assert abs(amount("memory", quantity)) < 2**63


@pytest.mark.parametrize(
    ("resource", "units", "text"),
    [
        ("cpu", 250, "0.25 CPU"),
        ("memory", 3 * 2**29, "1.5Gi of memory"),
        ("memory", 2**27, "128Mi of memory"),
        ("nvidia.com/gpu", 2, "2 nvidia.com/gpu"),
    ],
)
def test_amounts_read_well(resource, units, text):
    assert describe(resource, units) == text


def test_gpus_are_known_by_name():
    names = ["nvidia.com/gpu", "amd.com/gpu", "nvidia.com/mig-1g.5gb", "cpu", "example.com/fpga"]
    assert list(filter(is_gpu, names)) == names[:3]
