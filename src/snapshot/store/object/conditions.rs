//! Whether a server honours `If-Match` and `If-None-Match` on a put. One that ignores them would let two writers win.

use std::sync::{Arc, Mutex, PoisonError};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use reqwest::header;

use super::{
    client::{Body, Client, Request},
    failure::Failure,
};
use crate::{
    call::Call,
    error::{Code, Error, Result, error},
    snapshot::staging,
};

type Verdict = Shared<BoxFuture<'static, Result<()>>>;

/// Calls share one trial, and only a good verdict is kept.
#[derive(Default)]
pub struct ConditionCheck(Mutex<Option<Verdict>>);

impl ConditionCheck {
    pub async fn require(&self, call: &Call, client: &Arc<Client>, prefix: &str) -> Result<()> {
        call.check()?;
        call.unless_aborted(self.verdict(call, client, prefix)).await?
    }

    fn verdict(&self, call: &Call, client: &Arc<Client>, prefix: &str) -> Verdict {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let usable = latest.take().filter(|verdict| !matches!(verdict.clone().now_or_never(), Some(Err(_))));
        let verdict = usable.unwrap_or_else(|| {
            let key = format!("{prefix}{}-{}", staging::FOLDER, staging::unique_name());
            // A task of its own deletes the trial's object even if this call is aborted.
            let task = tokio::spawn(trial(call.shielded(), client.clone(), key));
            task.map(|ended| ended.unwrap_or_else(|_| Err(Error::process_is_ending()))).boxed().shared()
        });
        latest.insert(verdict).clone()
    }
}

/// The first put makes the object, and the other two must be refused. It has to exist for that, since
/// some servers check `If-Match` only against one that does.
async fn trial(call: Call, client: Arc<Client>, key: String) -> Result<()> {
    let put = || Request::put("trying conditional writes on", &key, Body::Whole(Default::default()));
    let unfit = || error!(StoreFailed, "{} does not honour conditional writes, so two writers could win", client.label);
    let attempt = async {
        let wrong_tag = (header::IF_MATCH, "\"00000000000000000000000000000000\"");
        for (step, (name, value)) in
            [(header::IF_NONE_MATCH, "*"), (header::IF_NONE_MATCH, "*"), wrong_tag].into_iter().enumerate()
        {
            match (step, client.ask(&call, put().with(name, value)).await) {
                (0, Ok(_)) | (1.., Err(Failure::Changed)) => {}
                (_, Ok(_)) => return Err(unfit()),
                (_, Err(Failure::Refused(cause))) if cause.code == Code::StoreFailed => {
                    return Err(cause.context("A trial of conditional writes failed"));
                }
                (_, Err(failure)) => return Err(client.unexpected(failure)),
            }
        }
        Ok(())
    };
    let verdict = attempt.await;
    // A worker that may not delete can still store.
    let _ = client.delete(&call, &key).await;
    verdict
}
