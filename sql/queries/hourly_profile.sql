-- Each area's usual speed and indicator, by day type and local hour.
SELECT
    area,
    day_type(time) AS day_type,
    date_part('hour', local_time(time)) AS hour,
    sum(mean_speed * events) / sum(events) AS mean_speed,
    avg(indicator) AS indicator,
    count(*) AS intervals
FROM traffic
WHERE status <> 'sparse' AND layer <> 'open'
GROUP BY 1, 2, 3
ORDER BY area, day_type, hour
