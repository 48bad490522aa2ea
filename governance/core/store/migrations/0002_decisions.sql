-- Decisions are events with a table of their own, which nothing that an agent can reach writes to.

CREATE TABLE IF NOT EXISTS decision_rows (
    raw String CODEC(ZSTD(1)),
    id String DEFAULT JSONExtractString(raw, 'id'),
    version UInt32 DEFAULT JSONExtractUInt(raw, 'version'),
    time DateTime64(3, 'UTC') DEFAULT parseDateTime64BestEffort(JSONExtractString(raw, 'time'), 3, 'UTC'),
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3),
    type LowCardinality(String) DEFAULT JSONExtractString(raw, 'type'),
    sequence UInt64 DEFAULT JSONExtractUInt(raw, 'sequence'),
    actor String DEFAULT JSONExtractString(raw, 'actor'),
    entity String DEFAULT JSONExtractString(raw, 'entity'),
    revision UInt32 DEFAULT JSONExtractUInt(raw, 'revision'),
    INDEX by_entity entity TYPE bloom_filter(0.001) GRANULARITY 1
) ENGINE = ReplacingMergeTree ORDER BY (sequence, id)
SETTINGS old_parts_lifetime = 10, cleanup_delay_period = 10, max_cleanup_delay_period = 60,
    index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS decisions AS SELECT * FROM decision_rows FINAL;

-- Which `serve` may write them.
CREATE TABLE IF NOT EXISTS writer_leases (
    writer String, place String, written_at DateTime64(6, 'UTC'), expires_at DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(written_at) ORDER BY writer
TTL toDateTime(written_at) + INTERVAL 1 DAY
SETTINGS old_parts_lifetime = 10;
