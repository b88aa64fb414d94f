-- How many times the free-flow time to allow at peak hours, to be on time in 19 intervals out of 20.
-- It needs 20 peak intervals. Under 5 km/h the vehicles are stationary, and their speed gives no travel time.
SELECT
    area,
    free_flow_speed,
    CASE WHEN intervals >= 20 THEN slow_speed END AS slow_speed,
    CASE WHEN status = 'ok' THEN free_flow_speed / nullif(slow_speed, 0) END AS planning_time_index,
    intervals,
    free_flow_intervals,
    status
FROM (
    SELECT
        area,
        free_flow_speed,
        slow_speed,
        peak.intervals,
        coalesce(free_flow.intervals, 0) AS free_flow_intervals,
        CASE
            WHEN peak.intervals < 20 THEN 'too_few_intervals'
            WHEN free_flow_speed IS NULL THEN 'no_free_flow'
            WHEN slow_speed < 5 THEN 'standstill'
            ELSE 'ok'
        END AS status
    FROM (
        SELECT area, round(percentile_cont(0.05) WITHIN GROUP (ORDER BY mean_speed), 3) AS slow_speed, count(*) AS intervals
        FROM traffic
        WHERE status <> 'sparse' AND layer <> 'open' AND is_peak(time)
        GROUP BY 1
    ) AS peak
    LEFT JOIN free_flow_speed('traffic') AS free_flow USING (area)
) AS checked
ORDER BY area
