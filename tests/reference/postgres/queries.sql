-- One query a line. Weir must give PostgreSQL's rows, in its order if the query ends in ORDER BY.
SELECT count(*) FROM samples WHERE time >= '2025-10-26 01:00' AND time < '2025-10-26 04:00'
SELECT count(*) FROM samples WHERE time BETWEEN '2025-03-09' AND '2025-03-09 03:00'
SELECT id FROM samples WHERE time::date = '2025-10-26'
SELECT id FROM samples WHERE time::date > '2025-03-30' AND time::date <= date '2025-11-02'
SELECT id FROM samples WHERE time::date <> '2025-04-06' AND time::date NOT IN ('2025-10-05', '2025-03-09')
SELECT id FROM samples WHERE extract(hour FROM time) BETWEEN 1 AND 2 AND extract(isodow FROM time) = 7
SELECT time::date FROM samples ORDER BY time
SELECT time::date, id FROM samples ORDER BY time DESC, id
SELECT time::date, count(*) FROM samples GROUP BY 1 ORDER BY time
SELECT time::date, count(*) FROM samples GROUP BY time::date ORDER BY time::date DESC
SELECT time::date, count(*) FROM samples GROUP BY time ORDER BY time
SELECT time::date AS day, value FROM samples ORDER BY time, id
SELECT time::time, id FROM samples s ORDER BY s.time, id
SELECT time::date, id FROM samples ORDER BY extract(hour FROM time), id
SELECT time::date, time::time, time FROM samples
SELECT time::date AS day, time::time AS clock, count(*) FROM samples GROUP BY 1, 2
SELECT time::date, max(value) FROM samples GROUP BY 1 HAVING max(time) - min(time) > interval '2 hours'
SELECT DISTINCT time::date FROM samples ORDER BY time::date
SELECT -amount AS amount, id FROM samples ORDER BY amount + 0, id
SELECT -amount AS amount, id FROM samples ORDER BY amount, id
SELECT sensor, avg(value) AS value FROM samples GROUP BY 1 ORDER BY max(value), 1
SELECT date_trunc('day', time) AS time, count(*) FROM samples GROUP BY 1 ORDER BY time
SELECT date_trunc('day', time) AS time, count(*) FROM samples GROUP BY time
SELECT date_trunc('hour', time), count(*), min(value), max(value) FROM samples GROUP BY 1 ORDER BY 1
SELECT date_trunc('day', time, 'Asia/Tokyo'), sum(amount) FROM samples GROUP BY 1 ORDER BY 1
SELECT to_char(time, 'YYYY-MM-DD') AS day, count(*) FROM samples GROUP BY 1 ORDER BY 1
SELECT extract(dow FROM time) AS d, extract(hour FROM time) AS h, avg(value) FROM samples GROUP BY 1, 2 ORDER BY 1, 2
SELECT h / 6, count(*) FROM (SELECT extract(hour FROM time) AS h FROM samples) AS s GROUP BY 1 ORDER BY 1
SELECT count(*), count(value), count(DISTINCT label), count(*) FILTER (WHERE flag) FROM samples
SELECT sum(value), avg(value), min(value), max(value), sum(amount), avg(amount), min(label), max(time) FROM samples
SELECT sum(value), avg(value), min(time), count(value), bool_and(flag), string_agg(label, ',') FROM samples WHERE false
SELECT sum(amount) / count(*), sum(amount::int) / count(*), sum(1) / 7, count(*) / 7 FROM samples
SELECT sensor, sum(CASE WHEN flag THEN 1 ELSE 0 END) / count(*), 100.0 * count(value) / count(*) FROM samples GROUP BY 1
SELECT round(avg(n)), avg(n)::int, round(avg(n::float8)), avg(n::float8)::int FROM (VALUES (2), (3)) AS v (n)
SELECT round(m), m::int FROM (SELECT avg(n) AS m FROM (VALUES (2), (3)) AS v (n)) AS s
SELECT x::int, round(x) FROM (VALUES (0.5), (1.5), (2.5), (3), (NULL)) AS v (x)
SELECT x::int FROM (SELECT 0.5 AS x UNION ALL SELECT 2.5 UNION ALL SELECT 1) AS u
SELECT x::int FROM (SELECT 0.5 AS x UNION ALL SELECT 2.5::float8) AS u
SELECT sum(x) = 0.3, sum(x)::text FROM (VALUES (0.1), (0.1), (0.1)) AS v (x)
SELECT avg(value), avg(value::int), sum(value), sum(value::int) FROM samples
SELECT avg(value::numeric(12, 2)), sum(value::numeric(12, 2)) / count(*) FROM samples
SELECT sensor, round(avg(value)::numeric, 2), round(stddev(value)::numeric, 3) FROM samples GROUP BY 1
SELECT stddev_pop(value), stddev_samp(amount), var_pop(value), variance(amount), corr(value, id), covar_samp(value, id) FROM samples
SELECT regr_slope(value, id), regr_intercept(value, id), regr_r2(value, id), regr_count(value, id) FROM samples
SELECT stddev(value), var_samp(value), var_pop(value), corr(value, id), covar_samp(value, id) FROM samples WHERE id = 1
SELECT sensor, percentile_cont(0.85) WITHIN GROUP (ORDER BY value), percentile_cont(0.333) WITHIN GROUP (ORDER BY amount DESC) FROM samples GROUP BY 1
SELECT percentile_cont(0.50) WITHIN GROUP (ORDER BY value) FILTER (WHERE flag), percentile_cont(1) WITHIN GROUP (ORDER BY id) FROM samples
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY value) FROM samples WHERE false
SELECT sensor, bool_or(flag), every(flag), bit_or(id), string_agg(label, '|' ORDER BY id) FROM samples GROUP BY 1
SELECT sensor, min(x), max(x) FROM (SELECT sensor, CASE WHEN id % 17 = 0 THEN 'NaN'::float8 ELSE value END AS x FROM samples) AS s GROUP BY 1
SELECT sensor, min(value * 'Infinity'::float8), max(value * 'Infinity'::float8) FROM samples GROUP BY 1
SELECT sensor, max('-Infinity'::float8 + id), min('Infinity'::float8 + id) FROM samples GROUP BY 1
SELECT count(*), count(*) FILTER (WHERE x > 100) FROM (SELECT value * 'Infinity'::float8 AS x FROM samples) AS s WHERE x > 100
SELECT id FROM samples ORDER BY value * 'Infinity'::float8 DESC, id LIMIT 30
SELECT sensor, max(value * 'Infinity'::float8) AS m FROM samples GROUP BY 1 ORDER BY m DESC, 1 LIMIT 2
SELECT id FROM samples WHERE amount <> 0 AND value / amount > 0.3
SELECT id FROM samples WHERE amount = 0 OR value / amount > 0.3
SELECT id FROM (SELECT id, value / amount AS ratio FROM samples WHERE amount <> 0) AS s WHERE ratio > 0.3
SELECT avg(value / amount) FILTER (WHERE amount <> 0) FROM samples
SELECT sensor, avg(value / amount) FILTER (WHERE amount <> 0) FROM samples GROUP BY 1
SELECT id, value FROM samples ORDER BY value, id
SELECT id, value FROM samples ORDER BY value DESC, id LIMIT 20 OFFSET 3
SELECT label FROM samples ORDER BY label NULLS FIRST
SELECT id, time - lag(time) OVER (PARTITION BY sensor ORDER BY time) FROM samples
SELECT id, lead(time, 1, '2026-01-01 08:00') OVER (ORDER BY id), lag(value, 2, 0) OVER (ORDER BY id) FROM samples
SELECT sensor, max(gap), min(gap), extract(epoch FROM sum(gap)), extract(epoch FROM avg(gap)) FROM (SELECT sensor, time - lag(time) OVER (PARTITION BY sensor ORDER BY time) AS gap FROM samples) AS s GROUP BY 1
SELECT count(*) FROM (SELECT time - lag(time) OVER (ORDER BY time) AS gap FROM samples) AS s WHERE gap > interval '1 day'
SELECT id, row_number() OVER (ORDER BY id) / 2, rank() OVER (ORDER BY amount) - 5, ntile(4) OVER (ORDER BY id) FROM samples
SELECT id, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w, last_value(amount) OVER w FROM samples WINDOW w AS (ORDER BY amount)
SELECT id, sum(amount) OVER (ORDER BY id) / 2, min(value * 2) OVER (PARTITION BY sensor) FROM samples
SELECT id, avg(value) OVER w, sum(value) OVER w, sum(amount) OVER w, max(-value) OVER w FROM samples WINDOW w AS (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING)
SELECT n, avg(x) OVER w, stddev(x) OVER w FROM (VALUES (1, 1::float8), (2, 3e38), (3, 2), (4, 3), (5, 3), (6, 'NaN'), (7, 1), (8, 5)) AS v (n, x) WINDOW w AS (ORDER BY n ROWS 1 PRECEDING)
SELECT id, count(*) OVER (ORDER BY time RANGE BETWEEN INTERVAL '24 hours' PRECEDING AND CURRENT ROW) FROM samples
SELECT id, count(*) OVER (ORDER BY time::timestamp RANGE INTERVAL '1 day' PRECEDING), count(*) OVER (ORDER BY value RANGE 0.50 PRECEDING) FROM samples
SELECT n FROM (VALUES (1, interval '25 hours'), (2, interval '1 day'), (3, interval '1 month'), (4, interval '31 days')) AS v (n, i) ORDER BY i
SELECT extract(epoch FROM max(i)) FROM (VALUES (interval '25 hours'), (interval '1 day')) AS v (i)
SELECT * FROM generate_series(timestamptz '2025-10-25', timestamptz '2025-11-04', interval '1 day')
SELECT t FROM generate_series('2025-03-30 00:00'::timestamptz, '2025-03-30 05:00', '30 minutes') AS g (t)
SELECT * FROM generate_series(date '2025-01-31', date '2025-05-01', interval '1 month')
SELECT * FROM generate_series(timestamp '2025-03-31', timestamp '2025-03-29', interval '-12 hours')
SELECT generate_series(1, 7, 3)
SELECT d::date, count(id) FROM generate_series(timestamptz '2025-03-28', timestamptz '2025-04-08', interval '1 day') AS g (d) LEFT JOIN samples ON date_trunc('day', time) = d GROUP BY 1 ORDER BY 1
SELECT a.id, b.id FROM samples a JOIN samples b ON b.time = a.time + interval '1 hour'
SELECT a.id, count(*) FROM samples a JOIN samples b ON b.time > a.time - interval '1 day' AND b.time < a.time GROUP BY 1
SELECT id FROM samples JOIN (VALUES (date '2025-10-26'), (date '2025-03-30')) AS v (day) ON time >= day AND time < day + 1
SELECT id FROM samples WHERE amount NOT IN (SELECT amount FROM samples WHERE id < 30)
SELECT id FROM samples WHERE amount NOT IN (SELECT amount FROM samples WHERE id < 4 AND amount IS NOT NULL)
SELECT id FROM samples a WHERE EXISTS (SELECT 1 FROM samples b WHERE b.time::date = a.time::date + 1)
SELECT id, (SELECT round(avg(b.amount)) FROM samples b WHERE b.sensor = a.sensor) / 2 FROM samples a
SELECT id FROM samples WHERE time > (SELECT max(time) - interval '60 days' FROM samples)
SELECT DISTINCT ON (sensor) sensor, time::date AS day, value::int AS rounded FROM samples ORDER BY sensor, time DESC
SELECT sensor, extract(month FROM time), sum(amount), grouping(sensor) FROM samples GROUP BY ROLLUP (sensor, extract(month FROM time))
SELECT amount / 2, max(value + 1) FROM samples GROUP BY CUBE (amount / 2)
SELECT amount FROM samples EXCEPT SELECT 7
SELECT time::date FROM samples INTERSECT SELECT date '2025-10-26'
SELECT time FROM samples WHERE id < 3 UNION SELECT timestamp '2025-07-01 08:00'
SELECT time FROM samples WHERE id < 3 UNION SELECT date '2025-07-01'
WITH RECURSIVE r (n, t) AS (SELECT 1, timestamptz '2025-10-24' UNION ALL SELECT n + 1, t + interval '1 day' FROM r WHERE n < 12) SELECT * FROM r
SELECT id FROM samples WHERE id = 1 OR amount NOT IN (SELECT amount FROM samples WHERE id < 6)
SELECT id FROM samples WHERE id = 1 OR amount NOT IN (SELECT amount FROM samples WHERE id < 4)
SELECT id FROM samples WHERE id = 1 OR amount IN (SELECT amount FROM samples WHERE id < 6)
SELECT id FROM samples WHERE NOT (amount IN (SELECT amount FROM samples WHERE id < 4) AND flag)
SELECT id FROM samples a WHERE amount NOT IN (SELECT amount FROM samples b WHERE b.sensor = a.sensor AND b.id < 6)
SELECT id FROM samples WHERE amount > ALL (SELECT amount FROM samples WHERE id < 4)
SELECT id FROM samples WHERE amount > ANY (SELECT amount FROM samples WHERE id < 6)
SELECT count(DISTINCT round(value)), count(*) FILTER (WHERE round(value) IN (0, 1, 7, 9)) FROM samples
SELECT id, count(*) OVER (PARTITION BY round(value)), rank() OVER (ORDER BY round(value)) FROM samples ORDER BY round(value), id
SELECT sum(amount) / 2, count(*) / 2, sum(amount)::text FROM samples GROUP BY ROLLUP (sensor)
SELECT round(avg(x::numeric), 1), round(avg(x::numeric(5, 1)), 1) FROM (VALUES (1.2::float8), (1.9)) AS v (x)
SELECT sum(x) = 0, avg(DISTINCT x) FROM (VALUES (0.1), (0.2), (-0.3)) AS v (x)
SELECT floor(sum(0.1)), sum(0.1)::text FROM generate_series(1, 1000)
SELECT id, sum(value::numeric) OVER w, avg(value::numeric) OVER w FROM samples WINDOW w AS (ORDER BY id ROWS 2 PRECEDING)
WITH RECURSIVE t (n, x) AS (SELECT 1, 100::numeric UNION ALL SELECT n + 1, x * 1.05 FROM t WHERE n < 4) SELECT * FROM t
SELECT * FROM samples LEFT JOIN (SELECT 's1' AS sensor, 5 AS weight) AS a USING (sensor)
SELECT * FROM samples JOIN (SELECT 7 AS amount) AS a USING (amount) LEFT JOIN (SELECT 8 AS amount, 1 AS n) AS b USING (amount)
SELECT id, a.value FROM (SELECT * FROM samples WHERE id < 3) AS a FULL JOIN (SELECT * FROM samples WHERE id IN (2, 3)) AS b USING (id) WHERE id > 0 ORDER BY id DESC
SELECT * FROM (SELECT id, value FROM samples WHERE id < 3) AS a RIGHT JOIN (SELECT id, label FROM samples WHERE id IN (2, 3)) AS b USING (id)
SELECT sensor, count(*) FROM (SELECT 's9' AS sensor) AS a FULL JOIN samples USING (sensor) GROUP BY sensor
SELECT date '2025-01-31' + max(i), min(i), count(DISTINCT i) FROM (VALUES (interval '1 month'), (interval '1 day'), (interval '1 day'), (NULL)) AS v (i)
SELECT id, 100 - id AS amount FROM samples ORDER BY amount + 0, id
SELECT DISTINCT ON (sensor) sensor, time::date, value FROM samples s ORDER BY sensor, s.time DESC
SELECT round(u) FROM unnest(ARRAY[0.5, 2.5]) AS t (u)
SELECT string_agg(DISTINCT id::text, ',' ORDER BY id::text) FILTER (WHERE flag) FROM samples
SELECT id FROM samples WHERE extract(year FROM time) = 2025 OR date_part('year', time) < 2024
SELECT regr_r2(1, id), regr_r2(id, 1), regr_slope(1, id) FROM samples
SELECT id, lead(id, 2) OVER (ORDER BY id), ntile(2) OVER (ORDER BY id) FROM samples ORDER BY id LIMIT 3
SELECT *, count(*) OVER () FROM (SELECT rank() OVER (ORDER BY avg(id)) AS r, CASE WHEN count(flag) > 1 THEN avg(value) END AS v FROM samples GROUP BY label) AS s ORDER BY r LIMIT 2
SHOW TIME ZONE
SELECT current_setting('TimeZone')
