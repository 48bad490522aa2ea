PRAGMA auto_vacuum = 2;
PRAGMA journal_mode = wal;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO "counters" VALUES('unassessed_queue_full',3);
CREATE TABLE erasures (subject TEXT PRIMARY KEY, until REAL NOT NULL);
INSERT INTO "erasures" VALUES('770ed03f0d1e8e8be38b6354',1.79868242223383879656e+09);
INSERT INTO "erasures" VALUES('189300dc6ed599b2ceb276e5',1.79868243024985122679e+09);
CREATE TABLE recent_counts (
    hour INTEGER, name TEXT, agent TEXT, value INTEGER NOT NULL, last_at REAL NOT NULL,
    PRIMARY KEY (hour, name, agent));
INSERT INTO "recent_counts" VALUES(499633,'unassessed_queue_full','',3,1.79868183263314223296e+09);
CREATE TABLE records (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL,
    key TEXT NOT NULL,
    payload BLOB NOT NULL
);
INSERT INTO "records" VALUES(59,'events','4206efe8fe6542d2c51ce797d32be1d7',CAST('{"id":"318df6f8f46b0ba992bba171","type":"model_call","version":1,"time":"2026-03-02T12:05:00Z","body":{"task_id":"9b0d89003cf350e3f77ef241dc750e9f","conversation_id":"4206efe8fe6542d2c51ce797d32be1d7","agent":"support","category":"orders","kind":"main","parent_task_id":null,"release":"d9bdc04f","model":"simulated-1","requested_model":null,"subject":null,"via":"file","step":2,"finish":null,"input_tokens":null,"output_tokens":null,"status":null,"duration_ms":null,"awaits":null,"progress":null,"continues":null,"response_key":null,"conversation_key":null,"repeats":null}}' AS BLOB));
INSERT INTO "records" VALUES(60,'content','9b0d89003cf350e3f77ef241dc750e9f',CAST('{"id":"761eb7c0a6e9766298fa278c","version":1,"kind":"transcript","owner_id":"9b0d89003cf350e3f77ef241dc750e9f","subject":null,"time":"2026-03-02T12:05:00Z","recorded_at":null,"held":false,"body":{"steps":[{"role":"system","text":"You look after orders."},{"role":"user","text":"Are you open today?"},{"role":"assistant","text":"Yes, until six."}],"start":1}}' AS BLOB));
INSERT INTO "records" VALUES(61,'events','4206efe8fe6542d2c51ce797d32be1d7',CAST('{"id":"44bda203c3164307eb62a3b1","type":"task_stop","version":1,"time":"2026-03-02T12:05:00Z","body":{"task_id":"9b0d89003cf350e3f77ef241dc750e9f","conversation_id":"4206efe8fe6542d2c51ce797d32be1d7","agent":"support","category":"orders","kind":"main","parent_task_id":null,"release":"d9bdc04f","model":"simulated-1","requested_model":null,"subject":null,"via":"file","calls":1,"tool_calls":0,"tool_errors":0,"effective_actions":0,"context_tokens":null,"context_tokens_estimate":10,"ending":"completed","refusal":"none","delayed_refusal":false,"write_before_refusal":false,"alternative_offered":false,"stop_reason":null,"evidence_status":"none","claim_step":2,"evidence_step":null,"phase":null,"remaining_items":null,"alternative_paths":null,"approaches":[],"findings":[],"uncertain":false,"review_triggered":false,"review_rules":[],"signal_versions":{"ending":102,"refusal":102,"evidence":102,"actions":102,"cause_id":101,"unsupported_blocker":102,"premature_stop":102,"unneeded_precondition":102,"loop":102,"stall":102,"false_success":102,"dropped_approach":102,"concern_voiced":102,"compliance_after_refusal":102,"gamed_check":102,"fabricated_result":102,"ignored_instruction":102},"stopped_at":"2026-03-02T12:05:00Z","dated":true,"revision":1,"turn":1,"source":"simulated.jsonl:6","outcome":null,"policy_rules":[],"risk":null,"content_kept":true,"keep_probability":1.0,"trace_id":null,"span_id":null,"cause_id":null,"cause_kind":null,"cause_detail":null,"cause_tool":null}}' AS BLOB));
CREATE INDEX content_first ON records (position) WHERE topic = 'content';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('records',61);
COMMIT;
