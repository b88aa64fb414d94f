-- Where and when a significant cluster of low (LL) or high (HH) values came on two or more days.
SELECT
    node,
    day_type,
    hour,
    quadrant,
    count(*) AS days,
    max(days_seen) AS days_seen
FROM (
    SELECT *,
        dense_rank() OVER (PARTITION BY node, day_type, hour ORDER BY day)
            + dense_rank() OVER (PARTITION BY node, day_type, hour ORDER BY day DESC) - 1 AS days_seen
    FROM (
        SELECT DISTINCT
            node,
            day_type(time) AS day_type,
            date_part('hour', local_time(time)) AS hour,
            CAST(local_time(time) AS DATE) AS day,
            quadrant,
            significant
        FROM hotspots
        WHERE status = 'ok' AND layer <> 'open'
    ) AS seen
) AS counted
WHERE significant AND quadrant IN ('LL', 'HH')
GROUP BY 1, 2, 3, 4
HAVING count(*) > 1
ORDER BY days DESC, node, day_type, hour, quadrant
