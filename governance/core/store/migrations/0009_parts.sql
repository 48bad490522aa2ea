-- The parts that a record names, so that unused ones are found without reading any text.
ALTER TABLE content ADD COLUMN IF NOT EXISTS parts Array(String) DEFAULT multiIf(
    kind = 'part', JSONExtract(raw, 'body', 'parts', 'Array(String)'),
    version = 2, arrayConcat(
        JSONExtract(raw, 'body', 'history_parts', 'Array(String)'),
        JSONExtract(raw, 'body', 'task_parts', 'Array(String)'),
        JSONExtract(raw, 'body', 'tool_parts', 'Array(String)')),
    []) CODEC(ZSTD(1));

ALTER TABLE held_content ADD COLUMN IF NOT EXISTS parts Array(String) DEFAULT multiIf(
    kind = 'part', JSONExtract(raw, 'body', 'parts', 'Array(String)'),
    version = 2, arrayConcat(
        JSONExtract(raw, 'body', 'history_parts', 'Array(String)'),
        JSONExtract(raw, 'body', 'task_parts', 'Array(String)'),
        JSONExtract(raw, 'body', 'tool_parts', 'Array(String)')),
    []) CODEC(ZSTD(1));
