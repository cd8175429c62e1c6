//! The sessions of a store, a page at a time.

use std::time::{Duration, Instant};

use super::{
    Sessions,
    retry::{Attempts, Retry},
    store::{Listed, Pages},
};
use crate::{call::Call, error::Result};

const REPORT_INTERVAL: Duration = Duration::from_millis(50);

pub struct Listing {
    /// `None` after the last page.
    pages: Option<Box<dyn Pages>>,
    prefix: String,
    count: u64,
    reported: Instant,
}

impl Sessions {
    /// Of the sessions whose ids start with `prefix`. Nothing is asked before the first page is.
    pub fn list(&self, prefix: String) -> Listing {
        let may_match = !prefix.contains(['/', '\\', '\0']);
        Listing {
            pages: may_match.then(|| self.backend.clone().list(prefix.clone())),
            prefix,
            count: 0,
            reported: Instant::now(),
        }
    }
}

impl Listing {
    /// Empty only at the end.
    pub async fn next_page(&mut self, call: &Call) -> Result<Vec<Listed>> {
        let mut attempts = Attempts::new(Retry::Outages);
        while let Some(pages) = &mut self.pages {
            call.check()?;
            match pages.next(call).await {
                Err(error) => attempts.after(call, error).await?,
                Ok(None) => self.end(),
                Ok(Some(mut page)) => {
                    page.retain(|listed| listed.chain.session.as_str().starts_with(&self.prefix));
                    if !page.is_empty() {
                        return self.count(call, page.len()).map(|()| page);
                    }
                    attempts = Attempts::new(Retry::Outages);
                }
            }
        }
        call.phase("listing", Some(self.count)).finish();
        Ok(Vec::new())
    }

    /// Each page is a call of its own, whose last report is always passed on. So the pace is kept here.
    fn count(&mut self, call: &Call, listed: usize) -> Result<()> {
        self.count += listed as u64;
        if self.reported.elapsed() < REPORT_INTERVAL {
            return Ok(());
        }
        self.reported = Instant::now();
        call.phase("listing", None).advance(self.count)
    }

    pub fn end(&mut self) {
        self.pages = None;
    }
}
