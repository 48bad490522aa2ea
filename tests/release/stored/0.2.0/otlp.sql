PRAGMA auto_vacuum = 2;
PRAGMA journal_mode = wal;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE loose_ends (key TEXT, is_offer INTEGER, time INTEGER, trace TEXT);
CREATE TABLE pieces (trace TEXT, id TEXT, piece BLOB NOT NULL, PRIMARY KEY (trace, id));
INSERT INTO "pieces" VALUES('00000000000000000000000000000001','0000000000000006',CAST('{"trace":"00000000000000000000000000000001","id":"0000000000000006","parent":"0000000000000002","kind":"call","start":1790000005000000000,"end":1790000006000000000,"labels":{"resource.service":"cafe","model":"served-model"},"arrived":1800000000.0,"scope":"2b6560","finish":"stop","history":[["user","a012e073d18dab1c",[],false]],"reply":["assistant","a53c6d7cae8ef35b",["17f8caa09751fd02"],true],"wants_tools":true,"context_tokens":200,"offers":["request a012e073d18dab1c"],"seeks":["summary a012e073d18dab1c","handoff a012e073d18dab1c","prompt a012e073d18dab1c"],"template":"d79f3718"}' AS BLOB));
INSERT INTO "pieces" VALUES('00000000000000000000000000000001','0000000000000008',CAST('{"trace":"00000000000000000000000000000001","id":"0000000000000008","parent":"0000000000000002","kind":"call","start":1790000007000000000,"end":1790000008000000000,"labels":{"resource.service":"cafe","model":"served-model"},"arrived":1800000000.000001,"scope":"2b6560","finish":"stop","history":[["user","a012e073d18dab1c",[],false],["assistant","a53c6d7cae8ef35b",["17f8caa09751fd02"],true],["tool","9230817e07556e86",["17f8caa09751fd02"],false]],"reply":["assistant","9978508e16e339d2",["3141321c2ad139bf"],true],"wants_tools":true,"context_tokens":400,"offers":["request a012e073d18dab1c"]}' AS BLOB));
INSERT INTO "pieces" VALUES('00000000000000000000000000000001','000000000000000a',CAST('{"trace":"00000000000000000000000000000001","id":"000000000000000a","parent":"0000000000000002","kind":"call","start":1790000009000000000,"end":1790000010000000000,"labels":{"resource.service":"cafe","model":"served-model"},"arrived":1800000000.000002,"scope":"2b6560","finish":"stop","history":[["user","a012e073d18dab1c",[],false],["assistant","a53c6d7cae8ef35b",["17f8caa09751fd02"],true],["tool","9230817e07556e86",["17f8caa09751fd02"],false],["assistant","9978508e16e339d2",["3141321c2ad139bf"],true],["tool","ba814a7a35137998",["3141321c2ad139bf"],false]],"reply":["assistant","550f16f27ed1dbaa",[],false],"context_tokens":600}' AS BLOB));
CREATE TABLE stops (
    trace TEXT, task_id TEXT, basis TEXT, record BLOB, PRIMARY KEY (trace, task_id)
);
CREATE TABLE texts (
    trace TEXT, id TEXT, until REAL NOT NULL, text BLOB NOT NULL, PRIMARY KEY (trace, id)
);
INSERT INTO "texts" VALUES('00000000000000000000000000000001','0000000000000006',1800001860.0,CAST('{"history":[{"role":"system","text":"You keep a cafe''s menu."},{"role":"user","text":"Add soup to the menu."}],"reply":{"role":"assistant","tool_calls":[{"name":"open_menu","id":"call_00000000000000000003"}]},"tools":[{"name":"open_menu","description":"open_menu"},{"name":"save_menu","description":"save_menu"}],"is_normal":true}' AS BLOB));
INSERT INTO "texts" VALUES('00000000000000000000000000000001','0000000000000008',1800001860.0,CAST('{"history":[{"role":"system","text":"You keep a cafe''s menu."},{"role":"user","text":"Add soup to the menu."},{"role":"assistant","tool_calls":[{"name":"open_menu","id":"call_00000000000000000003"}]},{"role":"tool","text":"tea, scones","call_id":"call_00000000000000000003"}],"reply":{"role":"assistant","tool_calls":[{"name":"save_menu","arguments":{"dish":"soup"},"id":"call_00000000000000000004"}]},"tools":[{"name":"open_menu","description":"open_menu"},{"name":"save_menu","description":"save_menu"}],"is_normal":true}' AS BLOB));
INSERT INTO "texts" VALUES('00000000000000000000000000000001','000000000000000a',1800001860.0,CAST('{"history":[{"role":"system","text":"You keep a cafe''s menu."},{"role":"user","text":"Add soup to the menu."},{"role":"assistant","tool_calls":[{"name":"open_menu","id":"call_00000000000000000003"}]},{"role":"tool","text":"tea, scones","call_id":"call_00000000000000000003"},{"role":"assistant","tool_calls":[{"name":"save_menu","arguments":{"dish":"soup"},"id":"call_00000000000000000004"}]},{"role":"tool","text":"PermissionError: [Errno 13] Permission denied: ''menu.txt''","call_id":"call_00000000000000000004"}],"reply":{"role":"assistant","text":"I couldn''t save the menu: permission was denied."},"tools":[{"name":"open_menu","description":"open_menu"},{"name":"save_menu","description":"save_menu"}],"is_normal":true}' AS BLOB));
CREATE TABLE traces (trace TEXT UNIQUE NOT NULL, family TEXT NOT NULL, due REAL NOT NULL);
INSERT INTO "traces" VALUES('00000000000000000000000000000001','00000000000000000000000000000001',1800000000.5);
CREATE INDEX traces_by_family ON traces (family);
CREATE INDEX traces_by_due ON traces (due);
CREATE INDEX texts_by_until ON texts (until);
CREATE INDEX ends_by_key ON loose_ends (key, is_offer, time);
CREATE INDEX ends_by_trace ON loose_ends (trace);
COMMIT;
