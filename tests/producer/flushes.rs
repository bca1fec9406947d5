//! No flush hides a failure from the task that sent the record.

use std::sync::Arc;

use futures_executor::block_on;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn tasks_that_share_a_handle_and_flush_a_later_clone_each_hear() {
    let broker = broker(1);
    refuse_all(&broker, "t");
    let producer = Arc::new(start(config(&broker)));
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..200 {
        let producer = producer.clone();
        tasks.spawn(async move {
            let delivery = producer.send_async("t", Record::new("x")).await.unwrap();
            delivery.await.unwrap_err();
            Producer::clone(&producer).flush_async().await.is_err()
        });
    }
    assert!(
        tasks
            .join_all()
            .await
            .into_iter()
            .all(|has_heard| has_heard)
    );
}

#[test]
fn a_clone_hears_of_what_was_sent_through_its_parent_in_any_way() {
    type Way = fn(&Producer) -> Box<dyn Send>;
    let ways: [Way; 5] = [
        |it| Box::new(it.enqueue("t", Record::new("x"))),
        |it| Box::new(it.send_many("t", &[Record::new("x")], None)),
        |it| Box::new(it.writer("t").clone().enqueue(Record::new("x"))),
        |it| {
            let mut kept = it.writer("t");
            kept.enqueue(Record::new("x")).unwrap();
            Box::new(kept)
        },
        |it| {
            let (mut sender, results) = it.tracked(1);
            sender.enqueue("t", Record::new("x"), ()).unwrap();
            Box::new(results)
        },
    ];
    for send in ways {
        let broker = broker(1);
        refuse_all(&broker, "t");
        let mut parent = start(config(&broker));
        // An earlier flush must not be taken to cover it.
        block_on(parent.clone().flush_async()).unwrap();
        let _kept = send(&parent);
        parent.flush().unwrap_err();
        let clone = parent.clone();
        block_on(clone.clone().flush_async()).unwrap_err();
        block_on(clone.close_async(PATIENCE)).unwrap_err();

        block_on(parent.flush_async()).unwrap_err();
        block_on(parent.clone().flush_async()).expect("its parent's owner has been told");
    }
}

#[test]
fn a_web_handlers_clone_hears_of_no_old_failure() {
    for sends_at_start_up in [false, true] {
        let broker = broker(1);
        let root = start(config(&broker));
        if sends_at_start_up {
            root.enqueue("t", Record::new("started")).unwrap();
        }
        let handle_request = || {
            let mut own = root.clone();
            block_on(own.enqueue_async("t", Record::new("x"))).unwrap();
            block_on(own.flush_async()).is_ok()
        };
        assert!(handle_request());
        refuse_all(&broker, "t");
        assert!(!handle_request());
        broker.clear_faults();
        assert!(handle_request());
    }
}
