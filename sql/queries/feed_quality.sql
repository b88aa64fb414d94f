-- For each local day: how much a GPS stream received, how much of that is unusable, and the rejects that arrived.
SELECT coalesce(stored.day, refused.day) AS day, fixes, vehicles, minutes, no_position, no_speed, coalesce(rejected, 0) AS rejected
FROM (
    SELECT
        CAST(local_time(time) AS DATE) AS day,
        count(*) AS fixes,
        count(DISTINCT vehicle) AS vehicles,
        count(DISTINCT date_trunc('minute', time)) AS minutes,
        count(*) FILTER (WHERE (abs(lat) <= 90 AND abs(lon) <= 180 AND (lat <> 0 OR lon <> 0)) IS NOT TRUE) AS no_position,
        count(*) FILTER (WHERE (speed BETWEEN 0 AND 250) IS NOT TRUE) AS no_speed
    FROM gps
    GROUP BY 1
) AS stored
FULL JOIN (
    SELECT CAST(local_time(time) AS DATE) AS day, count(*) AS rejected FROM rejects WHERE stream = 'gps' GROUP BY 1
) AS refused ON stored.day = refused.day
ORDER BY day
