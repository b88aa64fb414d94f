-- The areas by their mean speed_ratio, lowest first, with the share of their intervals under 0.75.
-- An area needs 10 intervals with a speed_ratio.
SELECT
    rank() OVER (ORDER BY avg(speed_ratio)) AS place,
    area,
    avg(speed_ratio) AS speed_ratio,
    CASE WHEN count(indicator) >= 10 THEN avg(indicator) END AS indicator,
    avg(CAST(speed_ratio < 0.75 AS INT)) AS slow_share,
    count(*) AS intervals
FROM traffic
WHERE ratio_status = 'ok' AND layer <> 'open'
GROUP BY area
HAVING count(*) >= 10
ORDER BY place, area
