-- How many times as long as in free flow it takes to cross each area at peak hours, on average.
-- It needs 10 peak intervals. Under 5 km/h the vehicles are stationary, and their speed gives no travel time.
SELECT
    area,
    free_flow_speed,
    CASE WHEN intervals >= 10 THEN peak_speed END AS peak_speed,
    CASE WHEN status = 'ok' THEN free_flow_speed / nullif(peak_speed, 0) END AS travel_time_index,
    intervals,
    free_flow_intervals,
    status
FROM (
    SELECT
        area,
        free_flow_speed,
        peak_speed,
        peak.intervals,
        coalesce(free_flow.intervals, 0) AS free_flow_intervals,
        CASE
            WHEN peak.intervals < 10 THEN 'too_few_intervals'
            WHEN free_flow_speed IS NULL THEN 'no_free_flow'
            WHEN peak_speed < 5 THEN 'standstill'
            ELSE 'ok'
        END AS status
    FROM (
        SELECT area, sum(mean_speed * events) / sum(events) AS peak_speed, count(*) AS intervals
        FROM traffic
        WHERE status <> 'sparse' AND layer <> 'open' AND is_peak(time)
        GROUP BY 1
    ) AS peak
    LEFT JOIN free_flow_speed('traffic') AS free_flow USING (area)
) AS checked
ORDER BY area
