//! When a job runs, and for which periods.

use std::ops::Range;

use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use serde::Deserialize;
use weir_store::time::{DAY, HOUR, SECOND, Step, utc};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Unit {
    Hour,
    Day,
    Week,
    Month,
}

const WORDS: [(&str, &str, Unit); 4] = [
    ("hourly", "0 * * * *", Unit::Hour),
    ("daily", "0 0 * * *", Unit::Day),
    ("weekly", "0 0 * * MON", Unit::Week),
    ("monthly", "0 0 1 * *", Unit::Month),
];

#[derive(Clone)]
pub(super) struct Schedule {
    cron: Cron,
    zone: Tz,
    /// If it was given as a word.
    unit: Option<Unit>,
}

impl Schedule {
    pub(super) fn new(text: &str, zone: Tz) -> Result<Self, String> {
        let word = WORDS.iter().find(|(word, ..)| word.eq_ignore_ascii_case(text.trim().trim_start_matches('@')));
        // By this rule a job at fixed hours runs once on both daylight-saving nights.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser.parse(word.map_or(text, |(_, line, _)| line)).map_err(|error| {
            format!(
                "its `schedule` is not hourly, daily, weekly, monthly or a cron line such as \"0 3 * * *\": {error}"
            )
        })?;
        let schedule = Self { cron, zone, unit: word.map(|(.., unit)| *unit) };
        schedule.after(0).map(|_| schedule).ok_or_else(|| "its `schedule` names no date that exists".into())
    }

    /// The first scheduled time later than `time`.
    pub(super) fn after(&self, time: i64) -> Option<i64> {
        Some(self.cron.find_next_occurrence(&self.local(time), false).ok()?.timestamp_micros())
    }

    fn local(&self, time: i64) -> chrono::DateTime<Tz> {
        utc(time - time.rem_euclid(SECOND)).with_timezone(&self.zone)
    }

    pub(super) fn periods(&self) -> Periods {
        self.unit.map_or_else(|| Periods::Between(Box::new(self.clone())), |unit| Periods::Calendar(unit, self.zone))
    }
}

/// A division of time.
#[derive(Clone)]
pub(super) enum Periods {
    Calendar(Unit, Tz),
    /// From one scheduled time to the next.
    Between(Box<Schedule>),
}

impl Periods {
    pub(super) fn around(&self, time: i64) -> Option<Range<i64>> {
        let period = match self {
            &Self::Calendar(unit, zone) => {
                let (step, length) = match unit {
                    Unit::Hour => (Step::Length(HOUR), HOUR),
                    Unit::Day => (Step::Length(DAY), DAY),
                    Unit::Week => (Step::Length(7 * DAY), 7 * DAY),
                    Unit::Month => (Step::Months(1), 30 * DAY),
                };
                let start = step.floor(time, zone);
                start..step.floor(start + length + length / 2, zone)
            }
            Self::Between(schedule) => {
                let earlier =
                    schedule.cron.find_previous_occurrence(&schedule.local(time), true).ok()?.timestamp_micros();
                // Going forwards alone, so that daylight saving cannot make periods and runs disagree.
                let times = std::iter::successors(schedule.after(earlier - 2 * HOUR), |&last| schedule.after(last));
                let is_fine = schedule.after(earlier).is_some_and(|next| next - earlier < HOUR / 2);
                let start =
                    if is_fine { earlier } else { times.take_while(|&start| start <= time).last().unwrap_or(earlier) };
                start..schedule.after(time)?
            }
        };
        Some(period).filter(|period| period.contains(&time))
    }

    /// The last one that has ended by `time`.
    pub(super) fn before(&self, time: i64) -> Option<Range<i64>> {
        self.around(self.around(time)?.start - 1)
    }

    /// Those that overlap `range`, the latest first.
    pub(super) fn within(&self, range: Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let all = std::iter::successors(self.around(range.end - 1), |later| self.around(later.start - 1));
        all.take_while(move |period| period.end > range.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use weir_store::time::iso;

    fn chicago(schedule: &str, from: &str) -> (Schedule, i64) {
        let from = chrono::DateTime::parse_from_rfc3339(from).unwrap().timestamp_micros();
        (Schedule::new(schedule, chrono_tz::America::Chicago).unwrap(), from)
    }

    fn runs(schedule: &str, from: &str) -> Vec<String> {
        let (schedule, from) = chicago(schedule, from);
        std::iter::successors(schedule.after(from), |&last| schedule.after(last + 1234)).take(3).map(iso).collect()
    }

    #[test]
    fn a_daily_job_runs_once_on_both_daylight_saving_nights() {
        let spring = ["2017-03-11T08:30:00Z", "2017-03-12T08:00:00Z", "2017-03-13T07:30:00Z"];
        assert_eq!(runs("30 2 * * *", "2017-03-11T00:00:00Z"), spring);
        let autumn = ["2017-11-04T06:30:00Z", "2017-11-05T06:30:00Z", "2017-11-06T07:30:00Z"];
        assert_eq!(runs("30 1 * * *", "2017-11-04T00:00:00Z"), autumn);
    }

    #[test]
    fn periods_run_from_one_scheduled_time_to_the_next_across_daylight_saving() {
        for line in
            ["hourly", "@daily", "weekly", "monthly", "30 2 * * *", "30 1 * * *", "*/20 * * * *", "0 1,2,3 * * *"]
        {
            for from in ["2017-03-11T20:00:00Z", "2017-11-04T20:00:00Z"] {
                let (schedule, from) = chicago(line, from);
                let times: Vec<i64> =
                    std::iter::successors(schedule.after(from), |&last| schedule.after(last)).take(50).collect();
                let mut periods: Vec<_> = schedule.periods().within(times[0]..times[49]).collect();
                periods.reverse();
                assert_eq!(periods, times.windows(2).map(|pair| pair[0]..pair[1]).collect::<Vec<_>>(), "{line}");
            }
        }
    }
}
