//! The settings of transactions, and those that they rule out.

use super::ms;
use crate::config::options::Options;
use crate::config::setting::Show;
use crate::config::{Acks, TransactionConfig, invalid};
use crate::error::Result;

pub(super) fn transactions(options: &Options) -> Result<Option<TransactionConfig>> {
    let Some(id) = options.transactional_id.get()? else {
        return Ok(None);
    };
    let id = id.trim().to_owned();
    if id.is_empty() || i16::try_from(id.len()).is_err() {
        return Err(invalid("transactional.id must have 1 to 32767 bytes"));
    }
    if options.spool.dir.key().is_some() {
        return Err(invalid(
            "transactional.id cannot be used with spool.dir: a spool takes records while the cluster \
             is away, and a transaction can commit only what the cluster has",
        ));
    }
    let idempotence = options.idempotence.given()?.filter(|it| !it.value);
    let acks = options.acks.given()?.filter(|it| it.value != Acks::All);
    let retries = options.retries.given()?.filter(|it| it.value == 0);
    let obstacle = (idempotence.map(|_| "enable.idempotence=false".to_owned()))
        .or(acks.map(|it| format!("{}={}", it.key, it.value.show())))
        .or(retries.map(|it| format!("{}=0", it.key)));
    if let Some(obstacle) = obstacle {
        return Err(invalid(format!(
            "transactional.id needs idempotence, which {obstacle} rules out"
        )));
    }
    let is_valid = |time: &_| (ms(1)..=ms(i32::MAX as u64)).contains(time);
    let timeout = &options.transaction_timeout;
    let timeout = timeout.checked(is_valid, "milliseconds, from 1 to 2147483647")?;
    Ok(Some(TransactionConfig {
        id,
        timeout: timeout.unwrap_or(ms(60_000)),
    }))
}
