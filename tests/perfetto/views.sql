-- SPDX-License-Identifier: MIT
--
-- Short names for what the tests ask of Perfetto's tables. "at" and "took" are in microseconds, and
-- "at" counts from the start of trace-writer's clock. "took" is -1 if Perfetto has no end.

CREATE PERFETTO FUNCTION micros(ns LONG) RETURNS LONG AS
SELECT iif($ns < 0, -1, $ns % 3600000000000 / 1000);

CREATE PERFETTO FUNCTION fields(arg_set_id LONG) RETURNS STRING AS
SELECT coalesce(group_concat(replace(key, 'debug.', '') || '=' || display_value, ' '), '-')
FROM (SELECT key, display_value FROM args WHERE arg_set_id = $arg_set_id ORDER BY key);

-- "who" is a thread's id, or the name of a stand-in.
CREATE VIEW threads AS
SELECT utid, tid, pid, thread.name, process.name AS process,
	iif(thread.name GLOB '(*)', thread.name, tid) AS who
FROM thread LEFT JOIN process USING (upid);

-- Perfetto has taken the name "slices".
CREATE VIEW bars AS
SELECT slice.id, ts, dur, micros(ts) AS at, micros(dur) AS took, depth, slice.parent_id, track_id,
	category, slice.name, tid, coalesce(tid, track.name) AS place, arg_set_id, fields(arg_set_id) AS fields
FROM slice JOIN track ON track.id = track_id LEFT JOIN thread_track ON thread_track.id = track_id
	LEFT JOIN thread USING (utid);

CREATE VIEW flows AS
SELECT a.ts, a.at, a.category, a.name AS tail, a.place AS source, a.fields AS tail_fields,
	b.ts AS head_ts, b.at AS head_at, b.name AS head, b.place AS target, b.fields AS head_fields
FROM flow JOIN bars a ON a.id = slice_out JOIN bars b ON b.id = slice_in;

CREATE VIEW runs AS
SELECT ts, dur, micros(ts) AS at, micros(dur) AS took, cpu, tid, who, end_state, priority
FROM sched JOIN threads USING (utid);

CREATE VIEW states AS
SELECT ts, dur, micros(ts) AS at, micros(dur) AS took, own.tid, state, coalesce(waker.who, '-') AS waker
FROM thread_state JOIN threads own USING (utid) LEFT JOIN threads waker ON waker.utid = waker_utid
WHERE own.who != '(unknown)';

CREATE VIEW counts AS
SELECT ts, micros(ts) AS at, tid, counter_track.name, value
FROM counter JOIN counter_track ON counter_track.id = track_id
	LEFT JOIN thread_counter_track ON thread_counter_track.id = track_id LEFT JOIN thread USING (utid);

-- Perfetto files some complaints about a damaged sequence or a broken flow as mere information.
CREATE VIEW complaints AS
SELECT 'Perfetto counts', name, value FROM stats
WHERE value > 0 AND (severity != 'info' OR name GLOB '*error*' OR name GLOB '*skipped*' OR name GLOB 'flow_*');
