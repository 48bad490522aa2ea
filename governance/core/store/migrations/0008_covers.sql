-- The kinds of task that a reviewer's false flag covers. Those don't reopen their case.
ALTER TABLE case_rows ADD COLUMN IF NOT EXISTS
    covers Array(Tuple(pattern String, rule String, is_high_risk Bool))
    DEFAULT JSONExtract(standing, 'covers', 'Array(Tuple(pattern String, rule String, is_high_risk Bool))');

CREATE VIEW IF NOT EXISTS case_covers AS
SELECT cover.pattern AS pattern, cover.rule AS rule, cover.is_high_risk AS is_high_risk
FROM case_rows FINAL ARRAY JOIN covers AS cover;
