-- The user that Grafana reads with. Run it once as an administrator, with your own password, and
-- with your database's name in place of `sidecar`. It can't read transcripts or notes.
CREATE SETTINGS PROFILE IF NOT EXISTS sidecar_grafana
SETTINGS readonly = 1, max_execution_time = 60 CHANGEABLE_IN_READONLY;

CREATE USER IF NOT EXISTS grafana IDENTIFIED WITH sha256_password BY 'CHANGE-ME'
SETTINGS PROFILE 'sidecar_grafana';

-- A view reads with its caller's rights, so each is followed by the table behind it.
GRANT SELECT ON sidecar.tasks TO grafana;
GRANT SELECT ON sidecar.task_rows TO grafana;
GRANT SELECT ON sidecar.task_reports TO grafana;
GRANT SELECT ON sidecar.report_rows TO grafana;
GRANT SELECT ON sidecar.calls TO grafana;
GRANT SELECT ON sidecar.call_rows TO grafana;
GRANT SELECT ON sidecar.incidents TO grafana;
GRANT SELECT ON sidecar.cases TO grafana;
GRANT SELECT ON sidecar.case_rows TO grafana;
GRANT SELECT ON sidecar.task_labels TO grafana;
GRANT SELECT ON sidecar.decision_rows TO grafana;
GRANT SELECT(expires_at) ON sidecar.writer_leases TO grafana;
-- Not the payloads, which can hold content.
GRANT SELECT(id, topic, ingested_at) ON sidecar.dead_letters TO grafana;
