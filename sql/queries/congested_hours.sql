-- For each area and local day, the hours whose mean speed was under three quarters of free flow.
-- A day needs 10 intervals.
SELECT
    area,
    CAST(local_time(hour) AS DATE) AS day,
    CASE WHEN sum(hourly.intervals) >= 10 THEN sum(CAST(speed < 0.75 * free_flow_speed AS INT)) END AS congested_hours,
    count(*) AS hours,
    sum(hourly.intervals) AS intervals,
    CASE
        WHEN sum(hourly.intervals) < 10 THEN 'too_few_intervals'
        WHEN count(free_flow_speed) = 0 THEN 'no_free_flow'
        ELSE 'ok'
    END AS status
FROM (
    SELECT area, time_bucket('1 hour', time) AS hour, sum(mean_speed * events) / sum(events) AS speed, count(*) AS intervals
    FROM traffic
    WHERE status <> 'sparse' AND layer <> 'open'
    GROUP BY 1, 2
) AS hourly
LEFT JOIN free_flow_speed('traffic') USING (area)
GROUP BY 1, 2
ORDER BY area, day
