//! Raises and clears the alerts of one key for one rule.
//!
//! Rows in time order drive the `present` track. Late rows can only move the start of its timer. They also drive a
//! second track, which reports a missed breach as an alert that has already ended.

use serde::{Deserialize, Serialize};

use super::batch::{AHEAD, Arrival, Batch};
use super::spans::Spans;
use super::timer::{IDLE_TIMEOUT, Timer};
use super::track::{Reading, Track};
use super::trigger::Trigger;
use super::{Level, Rule};
use crate::Result;
use crate::alerts::{Alert, Book};

/// The fields are a stored format, here and in [`LateRun`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeyState {
    pub present: Track,
    /// The track of the current run of late rows, with the time of its last row.
    past: Option<(Track, i64)>,
    /// Set only while `present.since` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timer: Option<Box<Timer>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    late_run: Option<Box<LateRun>>,
}

/// The unreported result of a run of late rows.
#[derive(Default, Serialize, Deserialize)]
struct LateRun {
    /// The row that started the `for` timer of `past`.
    trigger: Option<Trigger>,
    missed: Option<Alert>,
    /// The time of the key's next known row, if the run's last row is in a recorded gap.
    gap_end: Option<i64>,
    /// The wall-clock time at which the run ends unless another late row continues it.
    timeout_at: i64,
    is_revision: bool,
}

/// The rule and key that a [`KeyState`] belongs to, and where its alerts are recorded.
pub(super) struct AlertWriter<'a> {
    pub rule: &'a Rule,
    pub level: &'a Level,
    pub key: u64,
    pub spans: &'a mut Spans,
    pub book: &'a mut Book,
}

impl AlertWriter<'_> {
    /// Raises or clears the key's alert at `time`.
    fn write_transition(&mut self, is_active: bool, trigger: &Trigger, time: i64) {
        if is_active {
            self.book.raise(trigger.build_alert(self.rule, time));
            self.spans.insert(self.key, time, None);
        } else {
            self.write_clear(trigger.key.as_deref(), time);
        }
    }

    fn write_clear(&mut self, key_name: Option<&str>, time: i64) {
        self.book.clear(&self.rule.name, key_name, time, None);
        self.spans.close_open_span(self.key, time);
    }

    /// Records the missed alert of `run`, unless the breach has been reported. Revised rows have been evaluated
    /// before, so they raise nothing at times whose spans are evicted.
    fn write_missed(&mut self, run: &mut LateRun) {
        let Some(alert) = run.missed.take() else { return };
        let start = alert.start_time;
        let end = alert.end_time.unwrap_or(start);
        let is_evicted = run.is_revision && self.spans.is_evicted(self.key, start);
        // A breach begins `duration` before its span.
        if !is_evicted && !self.spans.overlaps(self.key, start, end.saturating_add(self.level.duration)) {
            self.spans.insert(self.key, start, Some(end));
            self.book.pass(alert);
        }
    }
}

impl LateRun {
    /// Extends the missed alert to `time`.
    fn extend_missed(&mut self, time: i64) {
        self.missed.iter_mut().for_each(|alert| alert.end_time = Some(time.max(alert.start_time)));
    }

    /// Applies the expiry of the timer of `track`, if its deadline is before `time`. `trigger` must be loaded.
    fn expire_timer(&mut self, track: &mut Track, time: i64, writer: &mut AlertWriter) {
        let Some(deadline) = track.expire_timer(writer.level, time) else { return };
        if track.is_active {
            let trigger = self.trigger.take();
            self.missed = self.missed.take().or(trigger.map(|it| it.build_alert(writer.rule, deadline)));
        } else {
            self.extend_missed(deadline);
            writer.write_missed(self);
        }
    }
}

impl KeyState {
    pub(super) fn is_idle(&self) -> bool {
        self.present == Track::default() && self.past.is_none()
    }

    pub(super) fn stop_timers(&mut self) {
        self.present.stop_timers();
        self.timer = None;
    }

    /// Returns whether the row is far ahead of the wall clock, and the row that started the timer was not.
    /// Such a row can cancel the timer, and is no evidence that the deadline has passed.
    pub(super) fn is_time_outlier(&self, batch: &Batch, row: usize) -> bool {
        batch.is_ahead(row) && self.timer.as_ref().is_some_and(|timer| !timer.is_ahead)
    }

    /// Applies a row that is not older than the key's other rows.
    pub(super) fn apply_row(
        &mut self,
        batch: &Batch,
        row: usize,
        mut reading: Reading,
        writer: &mut AlertWriter,
    ) -> Result<()> {
        let level = writer.level;
        // Live rows may be interleaved with a backlog that fills a gap.
        if self.past.is_some() && self.late_run.as_ref().is_none_or(|run| run.gap_end.is_none()) {
            self.finish_late_run(writer);
        }
        reading.time = reading.time.min(batch.now + AHEAD);
        let is_outlier = self.is_time_outlier(batch, row);
        if is_outlier && self.present.get_timer_input(level, &reading) != Some(false) {
            return Ok(());
        }
        if !is_outlier && let Some(deadline) = self.present.expire_timer(level, reading.time) {
            let trigger = self.timer.take().map_or(Trigger::from_row(row), |timer| timer.trigger);
            self.write_row_transition(batch, row, trigger, deadline, writer)?;
        }
        let is_confirmation = self.present.get_timer_input(level, &reading) == Some(true);
        if let Some(time) = self.present.apply_row(level, &reading) {
            self.write_row_transition(batch, row, Trigger::from_row(row), time, writer)?;
        }
        match self.present.since {
            Some(start) => {
                let timer = self.timer.get_or_insert_with(|| Box::new(Timer::new(batch, row, start)));
                timer.record_row(reading.time, is_confirmation, self.present.get_delay(level));
            }
            None => self.timer = None,
        }
        Ok(())
    }

    /// Writes the transition to the current state, which `row` has caused or revealed.
    fn write_row_transition(
        &self,
        batch: &Batch,
        row: usize,
        mut trigger: Trigger,
        time: i64,
        writer: &mut AlertWriter,
    ) -> Result<()> {
        match self.present.is_active {
            true => writer.write_transition(true, trigger.load(writer.rule, batch)?, time),
            false => writer.write_clear(batch.name(row), time),
        }
        Ok(())
    }

    /// Expires the timer of `present` if its deadline is before `time`. Call this only between batches.
    pub(super) fn expire_timer(&mut self, time: i64, writer: &mut AlertWriter) {
        if let Some(timer) = &self.timer
            && let Some(deadline) = self.present.expire_timer(writer.level, time)
        {
            writer.write_transition(self.present.is_active, &timer.trigger, deadline);
            self.timer = None;
        }
    }

    /// Applies a row that is older than the key's newest.
    pub(super) fn apply_late_row(
        &mut self,
        batch: &Batch,
        row: usize,
        reading: Reading,
        writer: &mut AlertWriter,
    ) -> Result<()> {
        let (level, time) = (writer.level, reading.time);
        let previous_gap_end = self.late_run.as_ref().and_then(|run| run.gap_end);
        if self.past.is_some_and(|(_, last)| time < last) || previous_gap_end.is_some_and(|end| time >= end) {
            self.load_late_trigger(writer.rule, batch)?;
            self.finish_late_run(writer);
        }
        self.move_timer_start(level, &reading, batch.now);
        let sequence_end = self.present.match_late_sequence(level, &reading);

        let mut track = self.past.map_or(Track::default(), |(track, _)| track);
        let run = self.late_run.get_or_insert_default();
        if run.gap_end.is_some() && track.get_deadline(level).is_some_and(|deadline| deadline < time) {
            run.trigger.as_mut().map(|trigger| trigger.load(writer.rule, batch)).transpose()?;
            run.expire_timer(&mut track, time, writer);
        }
        let transition = track.apply_row(level, &reading);
        let is_pending = track.since.is_some() && !track.is_active;
        run.trigger = is_pending.then(|| run.trigger.take().unwrap_or(Trigger::from_row(row)));
        run.gap_end = batch.get_gap_end(row).filter(|_| level.duration > 0);
        run.timeout_at = batch.now + IDLE_TIMEOUT;
        run.is_revision = batch.arrival == Arrival::Revised;
        if let Some(start) = transition.filter(|_| track.is_active).or(sequence_end).filter(|_| run.missed.is_none()) {
            run.missed = Some(Trigger::from_row(row).load(writer.rule, batch)?.build_alert(writer.rule, start));
        }
        run.extend_missed(transition.filter(|_| !track.is_active).unwrap_or(time));
        if !track.is_active {
            writer.write_missed(run);
        }
        self.past = (track != Track::default()).then_some((track, time));
        Ok(())
    }

    /// Applies a late row to the timer of `present`.
    fn move_timer_start(&mut self, level: &Level, reading: &Reading, now: i64) {
        let (Some(start), Some(input)) = (self.present.since, self.present.get_timer_input(level, reading)) else {
            return;
        };
        let Some(timer) = &mut self.timer else {
            self.present.since = Some(start).filter(|&start| input || reading.time < start);
            return;
        };
        self.present.since = timer.apply_late_row(start, reading.time, input, self.present.get_delay(level));
        match self.present.since {
            // Further late rows may move the start forward again.
            Some(moved) if moved < start => timer.block_until(now + (now - moved).min(IDLE_TIMEOUT)),
            Some(_) => {}
            None => self.timer = None,
        }
    }

    fn load_late_trigger(&mut self, rule: &Rule, batch: &Batch) -> Result<()> {
        let run = self.late_run.as_mut().filter(|run| run.gap_end.is_some());
        run.and_then(|run| run.trigger.as_mut()).map_or(Ok(()), |trigger| trigger.load(rule, batch).map(drop))
    }

    /// Call this after the key's late rows of a batch. A run that fills a gap stays open for the next batch.
    pub(super) fn finish_late_rows(&mut self, batch: &Batch, writer: &mut AlertWriter) -> Result<()> {
        if let Some(mut run) = self.late_run.take_if(|run| run.gap_end.is_none() || self.past.is_none()) {
            writer.write_missed(&mut run);
        }
        self.load_late_trigger(writer.rule, batch)
    }

    /// Ends the run of late rows if it has timed out, and returns whether it did.
    pub(super) fn time_out_late_run(&mut self, now: i64, writer: &mut AlertWriter) -> bool {
        let is_timed_out = self.late_run.as_ref().is_some_and(|run| run.timeout_at <= now);
        if is_timed_out {
            self.finish_late_run(writer);
        }
        is_timed_out
    }

    /// Ends the run of late rows. The condition of its last row holds until the end of its gap.
    fn finish_late_run(&mut self, writer: &mut AlertWriter) {
        let (past, Some(mut run)) = (self.past.take(), self.late_run.take()) else { return };
        if let (Some((mut track, _)), Some(end)) = (past, run.gap_end) {
            let breach_start = match track.is_active {
                true => run.missed.as_ref().map(|alert| alert.start_time - writer.level.duration),
                false => track.since,
            };
            let is_continued = !self.present.is_active && self.present.since == Some(end);
            if is_continued && breach_start.is_some() && track.is_active != track.since.is_some() {
                self.present.since = breach_start;
                return;
            }
            run.expire_timer(&mut track, end, writer);
            run.extend_missed(end);
        }
        writer.write_missed(&mut run);
    }

    /// Blocks all expiry by the wall clock or by other keys until `wall_time`.
    pub(super) fn block_timers_until(&mut self, wall_time: i64) {
        self.timer.iter_mut().for_each(|timer| timer.block_until(wall_time));
        self.late_run.iter_mut().for_each(|run| run.timeout_at = wall_time);
    }
}
