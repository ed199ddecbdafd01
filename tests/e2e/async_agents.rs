//! The async door, reader and asker, on real Kafka. Every test runs on one thread, so a call that blocks stops all tasks.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use dropgate_consumer::aio::{Asker, Reader};
use dropgate_consumer::{Ending, Item, ReadError, Received};
use dropgate_devkit::reference::{ResearchRequest, ResearchReturn, ResearchStatus};
use dropgate_producer::aio::{self, Door};
use dropgate_producer::{Client, Code, Outcome, Overrides, RefusedBy, Run};
use dropgate_testkit::{Kafka, Record, Server, Site, TIMEOUT, wait_until};
use futures_util::StreamExt;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::support::*;

/// Runs a test's async part, which fails rather than hang.
fn block_on(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { timeout(2 * TIMEOUT, test).await.expect("the test ends in time") });
}

async fn connect(site: &Site) -> Client {
    aio::connect_with(&Overrides { file: Some(site.path("dropgate.toml")), ..Overrides::default() }).await.unwrap()
}

async fn open_door(client: &Client) -> Door<ResearchRequest> {
    Door::open(client, Run::new("planner")).await.unwrap()
}

async fn open_reader(client: &Client, site: &Site) -> Reader<ResearchRequest> {
    Reader::open(client, &site.name).await.unwrap()
}

#[track_caller]
fn received(item: Result<Item<ResearchRequest>, ReadError>) -> Received<ResearchRequest> {
    match item.unwrap() {
        Item::Drop(received) => received,
        Item::Undecodable { reason, .. } => panic!("{reason}"),
    }
}

/// Drops the future when it is pending for the `nth` time. `None` if that has happened.
async fn cancel_at<F: IntoFuture>(nth: usize, future: F) -> Option<F::Output> {
    let mut future = pin!(future.into_future());
    let mut times_pending = 0;
    poll_fn(|task| match future.as_mut().poll(task) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => {
            times_pending += 1;
            if times_pending == nth { Poll::Ready(None) } else { Poll::Pending }
        }
    })
    .await
}

/// Cancels a call at its first await, then at its second, and so on until it completes. Counts the cancellations.
async fn cancel_at_each_await<T>(cancellations: &mut usize, mut call: impl AsyncFnMut() -> T) -> T {
    for nth in 1.. {
        if let Some(output) = cancel_at(nth, call()).await {
            return output;
        }
        *cancellations += 1;
    }
    unreachable!()
}

/// Runs `work` beside a task that ticks every 10 ms, and gives the longest time between two ticks.
async fn longest_stall(work: impl Future<Output = ()>) -> Duration {
    let (stop, mut stopped) = oneshot::channel();
    let mut last_tick = Instant::now();
    let ticker = tokio::spawn(async move {
        let mut longest = Duration::ZERO;
        loop {
            sleep(Duration::from_millis(10)).await;
            longest = longest.max(last_tick.elapsed());
            last_tick = Instant::now();
            if stopped.try_recv().is_ok() {
                return longest;
            }
        }
    });
    work.await;
    stop.send(()).unwrap();
    ticker.await.unwrap()
}

/// Lets a call wait for a while, and cancels it.
async fn assert_waits(what: &str, call: impl IntoFuture) {
    assert!(timeout(Duration::from_millis(200), call).await.is_err(), "{what} did not wait");
}

#[test]
fn tasks_on_one_thread_ask_and_answer() {
    let site = site();
    let _gate = site.gate();
    block_on(async {
        let client = connect(&site).await;
        let mut requests = open_reader(&client, &site).await;
        let answers = Door::open(&client, Run::new("researcher")).await.unwrap();
        tokio::spawn(async move {
            while let Some(item) = requests.next().await {
                let request = received(item);
                let answer = ResearchReturn {
                    request_id: request.stamp.drop_id,
                    status: ResearchStatus::Blocked,
                    findings: Vec::new(),
                    unanswered: vec![request.body.question],
                };
                let outcome = answers.publish(&answer).await.unwrap().await;
                assert!(matches!(outcome, Outcome::Accepted { .. }), "{outcome:?}");
            }
        });

        let asker = Arc::new(Asker::<ResearchRequest>::open(&client, Run::new("planner")).await.unwrap());
        assert!(matches!(asker.ask(&request("")).await.await, Ending::Refused { by: RefusedBy::Door, .. }));
        let planners = Vec::from_iter((0..20).map(|number| {
            let asker = asker.clone();
            tokio::spawn(async move { asker.ask(&request(&number.to_string())).await.await })
        }));
        for (number, planner) in planners.into_iter().enumerate() {
            let Ending::Answered(reply) = planner.await.unwrap() else { panic!("{number} is not answered") };
            assert_eq!(reply.body.unanswered, [number.to_string()]);
        }
    });
}

#[test]
fn cancelling_at_each_await_loses_and_repeats_no_drop() {
    const DROPS: usize = 40;
    let site = one_partition();
    let _gate = site.gate();
    site.configure("partitions = 1\n[kafka]\n'queue.buffering.max.messages' = 2\n'linger.ms' = 250");
    block_on(async {
        let [mut opens, mut publishes, mut flushes, mut waits, mut reads] = [0; 5];
        let client = cancel_at_each_await(&mut opens, async || connect(&site).await).await;
        let door = cancel_at_each_await(&mut opens, async || open_door(&client).await).await;
        let mut reader = cancel_at_each_await(&mut opens, async || open_reader(&client, &site).await).await;
        // No drop has an idempotency key, so one that a cancelled publish had sent would be read twice.
        let mut receipts = Vec::new();
        for number in 0..DROPS {
            let body = request(&number.to_string());
            receipts.push(cancel_at_each_await(&mut publishes, async || door.publish(&body).await).await.unwrap());
        }
        cancel_at_each_await(&mut flushes, async || door.flush().await).await.unwrap();
        receipts.push(door.publish(&request(&DROPS.to_string())).await.unwrap());
        assert!(cancel_at(1, door.close()).await.is_none());
        for receipt in receipts.iter().rev() {
            let outcome = cancel_at_each_await(&mut waits, async || receipt.await).await;
            assert!(matches!(outcome, Outcome::Accepted { .. }), "{outcome:?}");
        }

        for number in 0..=DROPS {
            let item = if number % 2 == 0 {
                cancel_at_each_await(&mut reads, async || reader.recv().await).await
            } else {
                cancel_at_each_await(&mut reads, async || reader.next().await.unwrap()).await
            };
            assert_eq!(received(item).body.question, number.to_string());
            reader.finish().unwrap();
            // However a reader ends, the next one goes on after what it finished.
            match number {
                10 => reader.close().await.unwrap(),
                21 => drop(cancel_at(1, reader.close()).await),
                30 => drop(reader),
                _ => continue,
            }
            reader = open_reader(&client, &site).await;
        }
        let counts = [opens, publishes, flushes, waits, reads];
        assert!(counts.iter().all(|count| *count > 0), "some calls were never cancelled: {counts:?}");
    });
    assert_eq!(site.drained().0.len(), DROPS + 1);
}

#[test]
fn nothing_blocks_the_runtime_while_the_broker_is_away() {
    let server = Arc::new(Server::kafka());
    let site = Site::new(BINARY, Kafka::at(&server.address()));
    site.configure("partitions = 1");
    let _gate = site.gate();
    site.configure("partitions = 1\n[kafka]\n'queue.buffering.max.messages' = 3\n'message.timeout.ms' = 120000");
    let command = async |verb| {
        let server = server.clone();
        tokio::task::spawn_blocking(move || server.command(verb)).await.unwrap();
    };
    block_on(async {
        let client = connect(&site).await;
        let dropped_door = open_door(&client).await;
        let closed_door = open_door(&client).await;
        let asker = Asker::<ResearchRequest>::open(&client, Run::new("planner")).await.unwrap();
        drop(dropped_door.publish(&request("before")).await.unwrap());
        let mut readers = Vec::new();
        for name in ["dropped", "closed", "kept"] {
            let mut reader = Reader::<ResearchRequest>::open(&client, name).await.unwrap();
            assert_eq!(received(reader.recv().await).body.question, "before");
            readers.push(reader);
        }
        let Ok([mut dropped_reader, mut closed_reader, mut reader]) = <[_; 3]>::try_from(readers) else { panic!() };

        command("freeze").await;
        let stall = longest_stall(async {
            let other_client = connect(&site).await;
            assert_waits("opening a door", open_door(&other_client)).await;
            assert_waits("opening a reader", open_reader(&other_client, &site)).await;
            assert_waits("opening an asker", Asker::<ResearchRequest>::open(&client, Run::new("planner"))).await;

            let receipt = dropped_door.publish(&request("dropped door")).await.unwrap();
            drop(closed_door.publish(&request("closed door")).await.unwrap());
            let question = asker.ask(&request("asker")).await;
            assert_waits("a publish on a full queue", dropped_door.publish(&request("cancelled"))).await;
            assert_waits("an ask on a full queue", asker.ask(&request("cancelled"))).await;
            assert_waits("a receipt", receipt).await;
            assert_waits("a question", question).await;
            assert_waits("a flush", dropped_door.flush()).await;
            assert_waits("closing a door", closed_door.close()).await;
            drop((dropped_door, asker));

            for reader in [&mut dropped_reader, &mut closed_reader, &mut reader] {
                reader.finish().unwrap();
            }
            drop(dropped_reader);
            assert_waits("closing a reader", closed_reader.close()).await;
            assert_waits("a reader", reader.recv()).await;
        })
        .await;
        command("thaw").await;
        // The shortest of the blocking calls, closing a reader, takes 5 s with this broker.
        assert!(stall < Duration::from_secs(2), "the runtime stood still for {stall:?}");

        let door = open_door(&client).await;
        drop(door.publish(&request("after")).await.unwrap());
        for expected in ["dropped door", "closed door", "asker", "after"] {
            assert_eq!(received(reader.next().await.unwrap()).body.question, expected);
        }
    });
}

#[test]
fn a_drop_that_is_too_large_is_refused_through_its_receipt_or_else_the_flush() {
    let site = site();
    site.kafka.create(&site.topic("staging"), 1, &[("max.message.bytes", "4000")]);
    let gate = site.gate();
    block_on(async {
        let door = open_door(&connect(&site).await).await;
        let too_large = request(&noise(8000));
        let outcome = door.publish(&too_large).await.unwrap().await;
        let Outcome::Refused { by: RefusedBy::Door, violations, .. } = outcome else { panic!("{outcome:?}") };
        assert_eq!(violations[0].code, Code::LimitExceeded);
        door.flush().await.unwrap();

        drop(door.publish(&too_large).await.unwrap());
        let unstaged = door.close().await.unwrap_err();
        assert_eq!(unstaged.count, 1);
        assert!(unstaged.cause.contains("max.message.bytes"), "{unstaged}");
    });
    wait_until("the gate counts both refusals", || {
        gate.metric(&["dropgate_records_total", "door_refusal", "accepted"]) == 2.0
    });
}

#[test]
fn a_reader_waits_at_a_record_whose_schema_it_lacks_and_says_why() {
    let site = one_partition();
    site.gate().stop();
    let mut record = Record::framed(999, b"");
    record.headers.push(("dropgate.origin".into(), Some("staging/0/0".into())));
    site.kafka.writer(&site.topic("sink"), &[]).write([&record, &Record::of("behind it")]);
    block_on(async {
        let mut reader = open_reader(&connect(&site).await, &site).await;
        while reader.blocked_by().is_none() {
            assert_waits("the reader", reader.recv()).await;
        }
        assert!(matches!(reader.blocked_by(), Some(ReadError::MissingSchema(missing)) if missing.offset == 0));
    });
}
