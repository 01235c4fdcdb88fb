import pytest


def assert_subset(expected, actual, path="report"):
    """Objects need only the expected keys. Lists match item by item."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_subset(value, actual[key], f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{path}: {actual} is not {expected}"
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            assert_subset(*pair, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-12), path
    else:
        assert actual == expected, path
