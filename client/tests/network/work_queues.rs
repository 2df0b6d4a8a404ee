//! Durable subscriptions as work queues: retries, deadlines, keys, dead letters and restarts.

use std::time::{Duration, Instant};

use bfsiena_client::{Client, Message, Notice, Received, Rejection, Subscription};
use serde_json::json;
use tempfile::tempdir;
use tokio::sync::mpsc;

use crate::brokers::{client, start, until_joined};
use crate::durable::{attach, joining, listed_when, settle, take};
use crate::events::{flush, is_event, number, publish, remaining, remaining_events, subscribe};
use crate::proxy::Proxy;
use crate::storage::start_on;
use crate::waiting::soon;

const HOUR: Duration = Duration::from_hours(1);

fn tried(job: &Message) -> (u64, u32) {
    (number(job), job.attempt())
}

/// The next job of a member that may also be told of its keys.
async fn next_event(member: &mut Subscription) -> Message {
    loop {
        match soon(member.next()).await.unwrap() {
            Received::Event(job) => return job,
            other => {
                assert!(matches!(other, Received::Notice(Notice::Assigned { .. })), "{other:?}")
            }
        }
    }
}

async fn next_events(member: &mut Subscription, count: usize) -> Vec<Message> {
    let mut jobs = Vec::new();
    while jobs.len() < count {
        jobs.push(next_event(member).await);
    }
    jobs
}

/// Publishes the numbers from 0, each with its key.
async fn publish_keyed(client: &Client, keys: &str) {
    for (n, key) in keys.chars().enumerate() {
        client.publish(&json!({ "n": n, "key": key })).await.unwrap();
    }
    flush(client).await;
}

/// Has a member ask for a job, which is how it comes by its share of the keys.
fn ask(member: &mut Subscription) {
    while let Some(item) = member.try_next() {
        assert!(matches!(item, Received::Notice(_)), "{item:?}");
    }
}

#[tokio::test]
async fn pauses_grow_and_attempts_are_counted() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let first = Duration::from_millis(150);
    let mut worker = soon(joining(&home).await.retry_after(first)).await.unwrap();
    publish(&client(&home).await, 0..1).await;
    let mut job = next_event(&mut worker).await;
    for (attempt, pause) in [(2, first), (3, 2 * first), (4, 4 * first)] {
        let rejected_at = Instant::now();
        worker.reject(&job);
        job = next_event(&mut worker).await;
        assert_eq!(tried(&job), (0, attempt));
        assert!(rejected_at.elapsed() >= pause, "attempt {attempt} came early");
    }
}

#[tokio::test]
async fn a_named_pause_and_the_count_outlast_a_restart() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let mut worker = attach(&home).await;
    publish(&client(&home).await, 0..2).await;
    let jobs = take(&mut worker, 0..2).await;
    worker.reject_with(&jobs[0], Rejection::new().after(HOUR));
    worker.reject_with(&jobs[1], Rejection::new().after(Duration::ZERO));
    settle(&worker, []).await;
    drop(worker);
    home.shut_down().await;

    let home = start_on("a", &[], &folder).await;
    assert_eq!(tried(&next_event(&mut attach(&home).await).await), (1, 2));
    listed_when(&client(&home).await, |it| (it.backlog, it.retrying) == (2, 1)).await;
}

#[tokio::test]
async fn a_key_waits_for_its_rejected_job_while_others_go_on() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let joining =
        joining(&home).await.key("key").prefetch(100).retry_after(Duration::from_millis(500));
    let mut worker = soon(joining).await.unwrap();
    publish_keyed(&client(&home).await, "aaabb").await;
    let mut order = Vec::new();
    while order.len() < 6 {
        let job = next_event(&mut worker).await;
        if *order.push_mut(tried(&job)) == (0, 1) {
            worker.reject(&job)
        } else {
            worker.acknowledge(&job)
        }
    }
    assert_eq!(order, [(0, 1), (3, 1), (4, 1), (0, 2), (1, 1), (2, 1)]);
}

#[tokio::test]
async fn a_key_moves_to_a_new_member_only_when_the_old_one_is_done_with_it() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let observer = client(&home).await;
    let keys = "abcdefghijklmnopqrstuvwxyz";
    let mut old = soon(joining(&home).await.key("key").prefetch(26)).await.unwrap();
    publish_keyed(&observer, &keys.repeat(2)).await;
    let mut held = Vec::new();
    while held.len() < 26 {
        held.push(next_event(&mut old).await);
    }
    let mut new = soon(joining(&home).await.key("key")).await.unwrap();
    ask(&mut new);
    settle(&new, []).await;
    listed_when(&observer, |it| it.members.iter().map(|member| member.holds).eq([26, 0])).await;
    ask(&mut new);

    settle(&old, &held).await;
    assert!(number(&next_event(&mut new).await) >= 26);
}

#[tokio::test]
async fn the_jobs_of_a_member_that_hangs_go_to_another_and_it_starts_none_of_them() {
    for key in [None, Some("n")] {
        let folder = tempdir().unwrap();
        let home = start_on("a", &[], &folder).await;
        let member = async || key.into_iter().fold(joining(&home).await, |it, key| it.key(key));
        let deadline = Duration::from_millis(100);
        let mut hung = soon(member().await.prefetch(100).ack_deadline(deadline)).await.unwrap();
        publish(&client(&home).await, 0..200).await;
        let begun = next_event(&mut hung).await;

        let mut other = soon(member().await).await.unwrap();
        let mut done = Vec::new();
        while done.len() < 200 {
            let job = done.push_mut(next_event(&mut other).await);
            other.acknowledge(job);
        }
        settle(&other, []).await;
        assert!(done.iter().any(|job| tried(job) == (0, 2)));
        done.sort_by_key(number);
        assert!(done.iter().map(number).eq(0..200));
        settle(&hung, []).await;
        soon(async {
            while hung.extend(&begun) {
                tokio::task::yield_now().await
            }
        })
        .await;
        assert!(!remaining(hung).await.iter().any(is_event));
    }
}

#[tokio::test]
async fn a_member_that_misses_a_deadline_loses_its_keys_though_it_is_heard_from() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let joining_slow = joining(&home).await.key("n").ack_deadline(Duration::from_secs(1));
    let mut slow = soon(joining_slow).await.unwrap();
    publish(&client(&home).await, 0..21).await;
    let jobs = next_events(&mut slow, 21).await;
    let mut other = soon(joining(&home).await.key("n")).await.unwrap();
    let extending = async {
        let mut pace = tokio::time::interval(Duration::from_millis(50));
        while slow.extend(&jobs[20]) {
            pace.tick().await;
        }
    };
    tokio::select! {
        taken = next_events(&mut other, 20) => {
            assert!(taken.iter().map(tried).eq((0..20).map(|n| (n, 2))));
        }
        () = extending => panic!("the job that it extends was taken away"),
    }
}

#[tokio::test]
async fn a_member_that_extends_its_deadline_keeps_its_job() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let joining = joining(&home).await.ack_deadline(Duration::from_secs(2));
    let mut worker = soon(joining).await.unwrap();
    publish(&client(&home).await, 0..2).await;
    let jobs = take(&mut worker, 0..2).await;
    let mut other = attach(&home).await;
    let extending = async {
        let mut pace = tokio::time::interval(Duration::from_millis(100));
        while worker.extend(&jobs[0]) {
            pace.tick().await;
        }
    };
    tokio::select! {
        job = next_event(&mut other) => assert_eq!(tried(&job), (1, 2)),
        () = extending => panic!("the job was taken away"),
    }
}

#[tokio::test]
async fn a_member_holds_no_more_than_its_prefetch_and_by_default_gives_back_what_it_has_ahead() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let observer = client(&home).await;
    let mut limited = soon(joining(&home).await.prefetch(3)).await.unwrap();
    let _idle = attach(&home).await;
    let mut quick = attach(&home).await;
    publish(&observer, 0..1_000).await;
    take(&mut limited, 0..3).await;
    assert!(limited.try_next().is_none());
    let jobs = take(&mut quick, 3..200).await;
    settle(&quick, &jobs[1..]).await;
    listed_when(&observer, |it| it.members.iter().map(|member| member.holds).eq([3, 0, 1])).await;
    assert_eq!(tried(&next_event(&mut quick).await), (200, 1));
}

#[tokio::test]
async fn dead_letters_say_why_and_are_sent_again_to_their_subscription_alone() {
    let folder = tempdir().unwrap();
    let home = start_on("a", &[], &folder).await;
    let observer = client(&home).await;
    let mut dead = subscribe(&observer, "$topic = '$dead/audit'").await;
    let mut worker = soon(joining(&home).await.max_failures(1)).await.unwrap();
    publish(&observer, 0..2).await;
    for job in take(&mut worker, 0..2).await {
        worker.reject_with(&job, Rejection::new().because("no such mailbox"));
        assert_eq!(next_event(&mut dead).await.reason(), Some("no such mailbox"));
    }
    drop(worker);
    home.shut_down().await;

    let home = start_on("a", &[], &folder).await;
    let admin = client(&home).await;
    let bystander = subscribe(&admin, "n >= 0").await;
    let letters = soon(admin.durable("audit").dead_letters()).await.unwrap();
    let listed: Vec<_> = letters.iter().map(|letter| (&*letter.reason, letter.attempts)).collect();
    assert_eq!(listed, [("no such mailbox", 1); 2]);
    assert_eq!(soon(admin.durable("audit").resend()).await.unwrap(), 2);
    assert_eq!(soon(admin.durable("audit").discard()).await.unwrap(), 0);
    let again = remaining_events(attach(&home).await).await;
    assert_eq!(again.iter().map(tried).collect::<Vec<_>>(), [(0, 1), (1, 1)]);
    assert_eq!(remaining_events(bystander).await.len(), 0);
    assert!(
        soon(admin.durable("other").resend()).await.unwrap_err().to_string().contains("`other`")
    );
}

#[tokio::test]
async fn a_clean_restart_of_any_broker_has_no_job_done_twice_or_marked() {
    const JOBS: u64 = 600;
    let folder = tempdir().unwrap();
    let mut home = start_on("home", &[], &folder).await;
    let line = Proxy::to(&home).await;
    let mut other = start("other", &[line.address()]).await;
    until_joined([&home, &other]).await;
    drop(attach(&home).await);
    publish(&client(&home).await, 0..JOBS).await;
    let doors = [Proxy::to(&home).await, Proxy::to(&other).await];
    let (report, mut done) = mpsc::unbounded_channel();
    for door in [&doors[0], &doors[0], &doors[1]] {
        let member = Client::connect(door.address()).await.unwrap();
        let mut worker = soon(member.subscribe("n >= 0").durable("audit")).await.unwrap();
        let report = report.clone();
        tokio::spawn(async move {
            let mut pace = tokio::time::interval(Duration::from_millis(5));
            pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            while let Some(item) = worker.next().await {
                let Received::Event(job) = item else { continue };
                pace.tick().await;
                worker.acknowledge(&job);
                _ = report.send(tried(&job));
            }
        });
    }
    let mut seen = Vec::new();
    while seen.len() < JOBS as usize {
        seen.push(soon(done.recv()).await.unwrap());
        if seen.len() == 100 {
            other.shut_down().await;
            other = start("other", &[line.address()]).await;
            doors[1].open(&other);
        } else if seen.len() == 300 {
            until_joined([&home, &other]).await;
            home.shut_down().await;
            home = start_on("home", &[], &folder).await;
            [&line, &doors[0]].into_iter().for_each(|proxy| proxy.open(&home));
        }
    }
    listed_when(&client(&home).await, |it| it.backlog == 0).await;
    seen.extend(std::iter::from_fn(|| done.try_recv().ok()));
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter((0..JOBS).map(|n| (n, 1))));
}
