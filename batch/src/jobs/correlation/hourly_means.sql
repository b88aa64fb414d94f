-- One side of a correlation job: the mean per key and hour of a query that gives key, time and value.
-- Values that are null, NaN or infinite are left out, and those outside $low to $high are also counted.
WITH series (key, time, value) AS (
$series
)
SELECT
    sums.key AS key,
    sums.hour AS hour,
    -- Rounding can put the mean of equal values beside them, and a stuck sensor would seem to vary.
    CASE WHEN sum(sums.count) > 0 THEN greatest(min(sums.least), least(max(sums.most), sum(sums.sum) / sum(sums.count))) END AS value,
    sum(sums.excluded) AS excluded
FROM (
    SELECT unnest(hourly_sums(arrow_cast(key, 'Utf8View'), time, CAST(value AS DOUBLE), $low, $high)) AS sums
    FROM series
    WHERE $key IS NULL OR arrow_cast(key, 'Utf8View') = $key
)
GROUP BY 1, 2
