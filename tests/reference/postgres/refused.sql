-- One query a line. PostgreSQL answers each, and Weir must fail. docs/postgres.md lists their kinds.
SELECT timestamptz '05/04/2026'
SELECT timestamptz 'May 4, 2026'
SELECT timestamptz 'infinity'
SELECT date 'yesterday'
SELECT timestamptz '0044-03-15 BC'
SELECT time '24:00'
SELECT '08:00+02'::timetz
SELECT interval '1-2'
SELECT interval '1.5' hour
SELECT extract(julian FROM time) FROM samples
SELECT date_part(CASE WHEN flag THEN 'day' ELSE 'hour' END, time) FROM samples
SELECT extract(hour FROM sum(time - date_trunc('day', time))) FROM samples
SELECT to_char(time, '%Y-%m-%d') FROM samples
SELECT to_char(time, 'TMMonth') FROM samples
SELECT to_char(time, 'RM') FROM samples
SELECT to_char(interval '-1 hour', 'HH24')
SELECT to_char(1234, '99')
SELECT to_char(12, 'S99')
SELECT to_timestamp('08:00', 'HH24:MI')
SELECT to_date('2026-19', 'IYYY-IW')
SELECT (1.0 / 4)::text
SELECT 'abc'::char(5)
SELECT ARRAY[1, 2]::text
SELECT (ARRAY[1, 2, 3])[-1]
SELECT label ~ '\bMain' FROM samples
SELECT label ~ '(a)\1' FROM samples
SELECT regexp_replace('abc', 'a|ab', 'x')
SELECT regexp_replace('abc', 'b', 'x', 'n')
SELECT substring('abc' FROM 'b+')
SELECT amount FROM samples EXCEPT ALL SELECT 7
SELECT amount FROM samples INTERSECT ALL SELECT 7
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY value) FROM samples
SELECT mode() WITHIN GROUP (ORDER BY amount) FROM samples
SELECT count(*) FROM samples TABLESAMPLE SYSTEM (0)
SELECT * FROM generate_series(1, 3) WITH ORDINALITY
SELECT id FROM samples ORDER BY id FETCH FIRST 2 ROWS ONLY
SELECT 'b' < 'a' COLLATE "C"
SELECT 'a_c' LIKE 'a!_c' ESCAPE '!'
SELECT amount IN (SELECT amount FROM samples WHERE id < 6) FROM samples
SELECT width_bucket(value, 0, 10, 4) FROM samples
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY time - date_trunc('day', time)) FROM samples
SELECT g FROM generate_series(1, 3) AS g
SELECT * FROM samples NATURAL FULL JOIN (SELECT 7 AS amount) AS a
SELECT (ARRAY[1, 2, 3])[-1:2]
