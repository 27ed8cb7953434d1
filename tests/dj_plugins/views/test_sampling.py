"""The values whose rows are quoted must lie near any bound, and be few."""

import numpy as np
import pytest

from dj_plugins.views.analysis.sampling import RunningChoice, choose, priorities_of

ROWS, SIZE = 50_000, 500
RANDOM = np.random.default_rng(0)
VALUES = {
    "long tail": RANDOM.lognormal(4, 2, ROWS),
    "counts": RANDOM.lognormal(4, 1, ROWS).round(),
    "sorted": np.arange(ROWS) - 1e9,
    "mostly one value": np.where(RANDOM.random(ROWS) < 0.9, 1, RANDOM.random(ROWS)),
    "any magnitude": RANDOM.choice([-1, 1], ROWS) * 10.0 ** RANDOM.uniform(-308, 308, ROWS),
}


@pytest.mark.parametrize("name", VALUES)
def test_workers_quote_few_rows_and_some_are_near_any_bound(name):
    values, priorities = VALUES[name], priorities_of(np.arange(ROWS))
    bounds, workers = [np.median(values), None], [RunningChoice(), RunningChoice()]
    quoted = np.concatenate(
        [
            call[workers[number % 2].add(values[call], priorities[call], bounds, SIZE)]
            for number, call in enumerate(np.array_split(np.arange(ROWS), 50))
        ]
    )
    assert len(quoted) < ROWS / 4
    chosen = values[quoted[choose(values[quoted], priorities[quoted], bounds, SIZE)]]
    assert len(chosen) <= 2 * SIZE + 24
    ordered = np.sort(values)
    between = np.searchsorted(ordered, chosen[1:]) - np.searchsorted(ordered, chosen[:-1], "right")
    assert between.max() < 0.025 * ROWS
    middle = np.searchsorted(ordered, bounds[0])
    assert {*ordered[:100], *ordered[-100:], *ordered[middle - 3 : middle + 3]} <= set(chosen)


def test_a_small_input_is_quoted_whole_but_for_values_that_no_axis_has():
    values = np.array([3, np.nan, 1, np.inf, 2])
    assert choose(values, priorities_of(np.arange(5)), [], SIZE).tolist() == [2, 4, 0]
