-- Each area's usual speed, indicator and speed_ratio, by local day of the week: 1 is Monday, and 7 Sunday.
-- Each mean needs 10 intervals.
SELECT
    area,
    (date_part('dow', local_time(time)) + 6) % 7 + 1 AS weekday,
    CASE WHEN count(*) >= 10 THEN sum(mean_speed * events) / sum(events) END AS mean_speed,
    CASE WHEN count(indicator) >= 10 THEN avg(indicator) END AS indicator,
    count(*) AS intervals,
    CASE WHEN count(speed_ratio) >= 10 THEN avg(speed_ratio) END AS speed_ratio,
    CASE WHEN count(*) >= 10 THEN 'ok' ELSE 'too_few_intervals' END AS status
FROM traffic
WHERE status <> 'sparse' AND layer <> 'open'
GROUP BY 1, 2
ORDER BY area, weekday
