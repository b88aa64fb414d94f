-- Each job's last ten runs, newest first.
SELECT * EXCLUDE (place)
FROM (SELECT *, row_number() OVER (PARTITION BY job ORDER BY time DESC) AS place FROM job_runs)
WHERE place <= 10
ORDER BY job, time DESC
