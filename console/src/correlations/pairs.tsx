import { get } from "../api/client";
import type { Job } from "../api/types";
import { count, decimal, moment } from "../format";
import { useLoad } from "../load";
import { Card, Figures, When } from "../ui/parts";
import { Scatter } from "../ui/scatter";
import { SERIES } from "../ui/theme";

/** A row of a correlation job's table. */
export interface Correlation {
  key: string;
  lag: number;
  n: number;
  status: string;
  station: string | null;
  r: number | null;
  r_adjusted: number | null;
  spearman: number | null;
  n_effective: number | null;
  low: number | null;
  high: number | null;
  q: number | null;
  period_start?: string;
  period_end?: string;
}

/** The name of a series: its query's last column, if the query is known and that is plain. */
function nameOf(job: Job, side: "x" | "y"): string {
  return /(\w+)\s+from\s/i.exec(String(job.settings?.[side] ?? ""))?.[1] ?? side;
}

/** The hourly pairs behind a row. The job's `y` is the supposed cause, and so goes along the bottom. */
export function Pairs({ job, row }: { job: Job; row: Correlation }) {
  const { key, lag, station, period_start: from, period_end: to } = row;
  const dots = useLoad(
    async (signal) => {
      if (row.n === 0) return [];
      const pairs = await get<{ time: string; x: number; y: number }[]>(`jobs/${job.name}/pairs`, signal, {
        key,
        lag,
        station,
        from,
        to,
      });
      return pairs.map(({ time, x, y }) => ({ id: moment(time), x: y, y: x, colour: SERIES[0] }));
    },
    [job.name, key, lag, station, from, row.n],
    { version: job.runs.map((run) => run.time).join() },
  );
  const [x, y] = [nameOf(job, "x"), nameOf(job, "y")];
  const shift = lag ? `, ${Math.abs(lag)} h ${lag > 0 ? "before" : "after"}` : "";
  return (
    <Card
      title={`${key}: ${x} against ${y}`}
      note="Each dot is an hour, as measured. The line is the least-squares fit."
    >
      <Figures
        figures={[
          ["Adjusted r", decimal(row.r_adjusted)],
          ["Plain r", decimal(row.r)],
          ["Spearman", decimal(row.spearman)],
          ["Effective n", count(row.n_effective)],
        ]}
      />
      <When loaded={dots}>
        {(data) =>
          data.length ? (
            <Scatter dots={data} xLabel={y + shift} yLabel={x} height={380} />
          ) : (
            <p class="note">No hour has both values.</p>
          )
        }
      </When>
    </Card>
  );
}
