"""The detectors to compare with. Each returns the monitored buckets in which it alarms."""

import numpy as np

HOUR = 12


def threshold(tasks, hits, start):
    """The last hour's odds are double or half the history's, over at least 50 tasks."""
    usual = hits[:start].sum() / (tasks[:start].sum() - hits[:start].sum())
    count, hit = (np.convolve(each, np.ones(HOUR))[start : len(tasks)] for each in (tasks, hits))
    is_off = (hit >= 2 * usual * (count - hit)) | (hit <= usual / 2 * (count - hit))
    return start + np.flatnonzero(is_off & (count >= 50))


def z_test(tasks, hits, start):
    """Each hour against the history, two-sided, at p < 0.05."""
    past_count, past_hits = tasks[:start].sum(), hits[:start].sum()
    count, hit = (each[start:].reshape(-1, HOUR).sum(axis=1) for each in (tasks, hits))
    size = np.maximum(count, 1)
    pooled = (past_hits + hit) / (past_count + size)
    error = np.sqrt(pooled * (1 - pooled) * (1 / size + 1 / past_count))
    is_off = (np.abs(hit / size - past_hits / past_count) > 1.96 * error) & (count > 0)
    return start + HOUR * np.flatnonzero(is_off) + HOUR - 1


def adwin(tasks, hits, start):
    """River's ADWIN with its defaults, on single tasks, shuffled within their bucket."""
    from river.drift import ADWIN

    detector, rng, alarms = ADWIN(), np.random.default_rng(0), set()
    for bucket, (count, hit) in enumerate(zip(tasks.tolist(), hits.tolist(), strict=True)):
        for value in (rng.permutation(count) < hit).astype(float).tolist():
            detector.update(value)
            if detector.drift_detected and bucket >= start:
                alarms.add(bucket)
    return np.array(sorted(alarms), int)


def oracle_statistics(run, start, rng):
    """A CUSUM told every cell's rate before and after: its path, and its peak on a quiet week."""
    before, after = run.rate[0], run.rate[-1]
    tasks = run.tasks[start:]
    for_hit, for_miss = np.log(after / before), np.log((1 - after) / (1 - before))

    def path(hits):
        walk = (hits * for_hit + (tasks - hits) * for_miss).sum(axis=(1, 2)).cumsum()
        return walk - np.minimum(np.minimum.accumulate(walk), 0)

    return path(run.hits[start:]), path(rng.binomial(tasks, before)).max()
