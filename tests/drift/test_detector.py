"""The detector on simulated counts."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from governance.features.drift.baseline import still_missing
from governance.features.drift.detector import watch
from governance.features.drift.scores import Checkpoint, Sensitivity, _accumulate
from governance.features.drift.stream import Layout, Slice, Stream
from governance.features.drift.timestamps import BUCKET, DAY, HOUR

LAYOUT = Layout([(category, context) for category in "ab" for context in ("short", "long")])
PER_DAY = DAY // BUCKET
ONSET = 6 * PER_DAY + 100


def flat(value):
    return np.full((9 * PER_DAY, 4), float(value))


def simulate(rate, volume=5, seed=0):
    rng = np.random.default_rng(seed)
    tasks = rng.poisson(volume, rate.shape)
    counts = (each.astype(np.float32) for each in (tasks, rng.binomial(tasks, rate)))
    return Stream(LAYOUT, 0, BUCKET, *counts)


def until(stream, end):
    return replace(stream, tasks=stream.tasks[:end], hits=stream.hits[:end])


def test_healthy_traffic_stays_within_the_budget():
    assert sum(len(watch(simulate(flat(0.1), seed=s), Sensitivity())) for s in range(40)) <= 4


@pytest.mark.parametrize("after", [0.05, 0.5])
@pytest.mark.parametrize(
    "where", [Slice(), Slice("a"), Slice(None, ("long",)), Slice("b", ("long",))]
)
def test_a_change_is_found_once_in_its_slice(where, after):
    rate = flat(0.2)
    rate[ONSET:, LAYOUT.members_of(where)] = after
    (change,) = watch(simulate(rate), Sensitivity())
    assert (change.slice, change.direction, change.closed_at) == (where, np.sign(after - 0.2), None)
    assert abs(change.changed_at - ONSET * BUCKET) <= HOUR
    assert 0 < change.opened_at - ONSET * BUCKET <= 5 * HOUR
    assert change.after[0] / change.after[1] == pytest.approx(after, abs=0.03)


def test_a_new_mix_of_tasks_is_no_change_and_cannot_hide_one():
    rate, volume = flat(0.05), flat(2)
    rate[:, 2:] = 0.3
    volume[:ONSET, 2:] = volume[ONSET:, :2] = 8
    assert watch(simulate(rate, volume), Sensitivity()) == []
    rate[ONSET:] *= 2.5
    (change,) = watch(simulate(rate, volume), Sensitivity())
    assert (change.direction, change.expected) == (1, pytest.approx(0.1, abs=0.01))


def test_a_retry_storm_or_one_bad_bucket_pages_nobody():
    storm, outage = simulate(flat(0.05)), simulate(flat(0.05))
    storm.tasks[ONSET, 0] = storm.hits[ONSET, 0] = 5000
    outage.hits[ONSET] = outage.tasks[ONSET]
    assert watch(storm, Sensitivity()) == watch(outage, Sensitivity()) == []


def test_a_long_silence_is_no_change():
    stream = simulate(flat(0.1))
    stream.tasks[2 * PER_DAY :] = stream.hits[2 * PER_DAY :] = 0
    assert not [c for c in watch(stream, Sensitivity(100)) if c.opened_at > 2 * DAY]


@pytest.mark.parametrize("rate", [0.001, 0.999])
def test_a_rare_rate_stays_within_a_fleets_budget(rate):
    streams = (simulate(flat(rate), volume=1.3, seed=seed) for seed in range(25))
    assert not any(watch(stream, Sensitivity(0.01)) for stream in streams)


@pytest.mark.parametrize(("before", "after"), [(0, 0.1), (1, 0.9)])
def test_a_rate_that_never_moved_before_is_dated_from_when_it_did(before, after):
    rate = flat(before)
    rate[ONSET:] = after
    (change,) = watch(simulate(rate), Sensitivity())
    assert abs(change.changed_at - ONSET * BUCKET) <= 2 * BUCKET
    assert change.opened_at - ONSET * BUCKET <= HOUR


def test_after_a_long_pause_a_stream_is_compared_with_the_days_before_it():
    rate, volume = np.full((25 * PER_DAY, 4), 0.05), np.full((25 * PER_DAY, 4), 5)
    volume[3 * PER_DAY : 24 * PER_DAY], rate[24 * PER_DAY :] = 0, 0.3
    (change,) = watch(simulate(rate, volume), Sensitivity())
    assert (change.changed_at, change.expected) == (24 * DAY, pytest.approx(0.05, abs=0.01))


def test_other_slices_are_watched_during_an_incident_and_a_recovery_closes_it():
    rate = flat(0.1)
    rate[ONSET : ONSET + 2 * PER_DAY, :2] = rate[ONSET + PER_DAY :, 2:] = 0.5
    first, second = watch(simulate(rate), Sensitivity())
    assert (first.slice, second.slice, second.closed_at) == (Slice("a"), Slice("b"), None)
    assert 0 < first.closed_at - (ONSET + 2 * PER_DAY) * BUCKET < 3 * HOUR


def test_watching_as_data_arrives_gives_what_one_replay_gives():
    rate = flat(0.1)
    rate[7 * PER_DAY - 20 :] = 0.135  # Slow enough for its evidence to cross a checkpoint.
    stream, checkpoint, known = simulate(rate), Checkpoint(), []
    for end in range(5 * PER_DAY, stream.end + 1, 12):
        known = watch(until(stream, end), Sensitivity(), known, checkpoint=checkpoint)
    assert len(known) == 1 and known[0].opened_at > 7 * DAY + 2 * HOUR
    assert known == watch(stream, Sensitivity())


def test_late_counts_void_a_checkpoint():
    stream, checkpoint = simulate(flat(0.1)), Checkpoint()
    assert watch(stream, Sensitivity(), checkpoint=checkpoint) == []
    stream.hits[ONSET : ONSET + 12] = stream.tasks[ONSET : ONSET + 12]
    assert len(watch(stream, Sensitivity(), checkpoint=checkpoint)) == 1


def test_a_young_stream_says_what_it_lacks():
    assert still_missing(until(simulate(flat(0.1)), 6 * 12)) == (18 * HOUR, 0)
    assert still_missing(until(simulate(flat(0.1)), PER_DAY)) is None
    sparse = simulate(flat(0.1), volume=0.005)
    assert still_missing(sparse) == (0, 30 - sparse.tasks.sum(axis=0).max())


@given(st.integers(0, 2**32), st.integers(1, 4))
def test_the_chunked_recurrence_is_the_plain_one(seed, chunks):
    scores = np.random.default_rng(seed).normal(-1, 1.5, (48 * chunks, 3)).astype(np.float32)
    value, expected = np.full(3, 2.0), []
    for row in scores:
        expected.append(value := (value + 1) * np.exp(row))
    np.testing.assert_allclose(_accumulate(scores, np.full(3, 2.0)), expected, rtol=1e-3)
