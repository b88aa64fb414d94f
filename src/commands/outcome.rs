//! How a command that reads records ends: counts by outcome, and then by reason.

use std::ops::Range;

use weir_ingest::Counts;

use crate::Result;
use crate::client::Client;

#[derive(Default)]
pub(super) struct Outcome {
    pub counts: Counts,
    times: Option<Range<i64>>,
    pub notes: Vec<String>,
}

impl Outcome {
    /// Lets `store` put rows into a stream, brings its views up to date, and notes what those leave out.
    pub(super) fn of_storing(
        client: &Client,
        stream: &str,
        store: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let frozen = || client.control::<Vec<(String, u64)>>("frozen");
        let (mut outcome, before) = (Self::default(), frozen()?);
        store(&mut outcome)?;
        client.settle()?;
        for ((view, after), (_, before)) in
            frozen()?.into_iter().zip(before).filter(|(after, before)| after.1 > before.1)
        {
            let rows = after - before;
            outcome
                .notes
                .push(format!("{rows} rows are older than what retention has removed, so `{view}` leaves them out"));
        }
        let Some(times) = &outcome.times else { return Ok(outcome) };
        outcome.notes.extend(client.ask::<Vec<String>>(client.post(&["control", "review", stream])?.json(times))?);
        Ok(outcome)
    }

    pub(super) fn add(&mut self, counts: Counts, times: Option<Range<i64>>) {
        self.counts.add(counts);
        self.times = self.times.take().into_iter().chain(times).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    }

    pub(super) fn print_reasons(&self) {
        self.counts
            .reasons
            .iter()
            .for_each(|reason| eprintln!("{} rejected, such as: {}", reason.count, reason.example));
        self.counts.unmatched.iter().for_each(|(count, example)| eprintln!("{count} rows have nulls, as {example}"));
        self.notes.iter().for_each(|note| eprintln!("{note}"));
    }

    /// Fails if records were rejected and none was good.
    pub(super) fn print(self) -> Result<()> {
        println!("{}", self.counts);
        self.print_reasons();
        let Counts { stored, repeats, filtered, rejected, .. } = self.counts;
        if rejected > 0 && stored + repeats + filtered == 0 {
            return Err("no record could be read; they are kept in the table `rejects`".into());
        }
        Ok(())
    }
}
