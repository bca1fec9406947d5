//! batchwright in transactions, through a writer for each, one record a call.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use batchwright::{Producer, TransactionalProducer};

use super::Worker;
use super::feed::Work;
use super::producer::{record, tuning};
use crate::job::{Job, Turn};

pub struct Transactional(TransactionalProducer);

impl Transactional {
    pub fn new(job: &Job, settings: &[(String, String)]) -> Result<Self> {
        // Or this worker and a baseline would fence each other.
        let id = format!("batchwright-{}", std::process::id());
        let builder = Producer::builder(tuning(job, settings).transactional_id(id).build()?);
        Ok(Self(builder.build_transactional()?))
    }
}

impl Worker for Transactional {
    fn run(&mut self, work: &Arc<Work>, length: Duration) -> Result<Turn> {
        work.in_transactions(length, |mut records| {
            let transaction = self.0.begin()?;
            let mut writer = transaction.writer(&work.job.topics[0]);
            records.try_for_each(|item| writer.enqueue(record(item, &[])))?;
            Ok(transaction.commit()?)
        })
    }
}
