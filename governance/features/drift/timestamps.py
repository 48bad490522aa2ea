"""The detector counts time in whole seconds since 1970."""

from datetime import UTC, datetime, timedelta

HOUR, DAY, WEEK = 3600, 86_400, 604_800
BUCKET = 300

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def seconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(seconds=1)


def moment(since_epoch: int) -> datetime:
    return _EPOCH + timedelta(seconds=since_epoch)


def floor(since_epoch: int, width: int) -> int:
    return since_epoch // width * width
