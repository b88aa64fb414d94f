-- The 85th percentile of each area's interval speeds off-peak. It needs 10 intervals, and is at least 5 km/h.
SELECT area, CASE WHEN status = 'ok' THEN speed END AS free_flow_speed, intervals, status
FROM (
    SELECT *, CASE WHEN intervals < 10 THEN 'too_few_intervals' WHEN speed < 5 THEN 'standstill' ELSE 'ok' END AS status
    FROM (
        SELECT area, round(percentile_cont(0.85) WITHIN GROUP (ORDER BY mean_speed), 3) AS speed, count(*) AS intervals
        FROM traffic
        WHERE status <> 'sparse' AND layer <> 'open' AND NOT is_peak(time)
        GROUP BY 1
    ) AS off_peak
) AS checked
ORDER BY area
