//! Members that stop early, hang, or cannot write.

use rustix::process::Signal;

use super::{Home, check_has, member, numbers, parse_lines};
use crate::network::numbered_events;

#[test]
fn a_count_leaves_the_other_jobs_untried() {
    let home = Home::with_jobs(3_000, 0);
    for start in [0, 1_000, 2_000] {
        let ended = home.work(&["--count", "1000", "--envelope"]);
        assert_eq!(numbers(&ended.stdout), Vec::from_iter(start..start + 1_000));
        assert!(ended.status == 0 && !ended.stdout.contains("$attempt"), "{}", ended.stderr);
    }
    home.work(&["--until-idle", "100ms"]).check(0, &[], &["ready"]);
}

#[test]
fn a_signal_amid_a_backlog_loses_and_repeats_nothing() {
    let home = Home::with_jobs(50_000, 0);
    let mut first = home.broker.subscribe_unread(&member(&[]));
    home.listed_when(|jobs| jobs["backlog"] != 50_000);
    first.signal(Signal::INT);
    home.listed_when(|jobs| jobs["members"][0].is_null());
    first.read_stdout();
    let (first, second) = (first.ended(), home.work(&["--until-idle", "100ms", "--envelope"]));
    assert_eq!((first.status, second.status), (0, 0), "{}", first.stderr);
    assert!(!second.stdout.is_empty() && !second.stdout.contains("$attempt"));
    assert_eq!(numbers(&(first.stdout + &second.stdout)), Vec::from_iter(0..50_000));
}

/// The blocked member's deadline and idle time both pass several times over.
#[test]
fn a_blocked_stdout_keeps_no_job_from_others_and_none_is_printed_twice() {
    // A line that is longer than the pipe is the one job that cannot be left to another.
    for (count, pad_bytes, kept) in [(5_000, 100, 0), (20, 100_000, 1)] {
        let home = Home::with_jobs(count, pad_bytes);
        let patience = ["--ack-deadline", "1s", "--until-idle", "500ms"];
        let mut blocked = home.broker.subscribe_unread(&member(&patience));
        home.listed_when(|jobs| jobs["backlog"] != count || jobs["unacknowledged"] != 0);
        let other = home.broker.subscribe(&member(&[]));
        let uptime = || home.broker.status()["uptime_seconds"].as_u64().unwrap();
        let until = uptime() + 3;
        home.listed_when(|jobs| jobs["backlog"] == kept && uptime() >= until);
        let other = other.stop();

        home.broker.publish(&["-e", &format!(r#"{{"n":{count}}}"#)], "").check(0, &[], &[]);
        blocked.read_stdout();
        let blocked = blocked.ended();
        assert_eq!((blocked.status, other.status), (0, 0), "{}", blocked.stderr);
        let mut printed = numbers(&(blocked.stdout + &other.stdout));
        printed.sort_unstable();
        assert_eq!(printed, Vec::from_iter(0..=count));
    }
}

#[test]
fn the_jobs_of_a_member_that_hangs_show_and_go_to_another_at_its_deadline() {
    let home = Home::start("");
    let terms = ["--name", "stuck", "--prefetch", "100", "--ack-deadline", "5s"];
    let stuck = home.broker.subscribe(&member(&terms));
    home.listed_when(|jobs| jobs["reading"] == true);
    stuck.signal(Signal::STOP);
    home.broker.publish(&[], &numbered_events(200, 0)).check(0, &[], &[]);

    let listed = home.listed_when(|jobs| jobs["members"][0]["held_seconds"].as_f64() > Some(1.0));
    assert_eq!([&listed["backlog"], &listed["members"][0]["holds"]], [200, 100]);
    let explained = home.explain("jobs", r#"{"n":1}"#);
    check_has(&explained, "stop  its members are busy or hang");
    check_has(&explained, "stuck holds 100, the oldest for ");
    check_has(&home.broker.run("status", &["--subscriptions"]).stdout, "(stuck holds 100 for ");

    let rescued = home.work(&["--count", "200", "--envelope"]).stdout;
    assert_eq!(numbers(&rescued), Vec::from_iter((100..200).chain(0..100)));
    let attempts = parse_lines(&rescued).into_iter().map(|job| job["$attempt"].as_u64());
    assert_eq!(Vec::from_iter(attempts), [[None; 100], [Some(2); 100]].concat());
    let listed = home.listed_when(|jobs| jobs["backlog"] == 0);
    assert_eq!(listed["members"][0]["client"], "stuck", "it was cut off before its deadline");

    stuck.signal(Signal::CONT);
    stuck.stop().check(0, &[], &["ready"]);
}

#[test]
fn bad_terms_are_refused() {
    let home = Home::start("");
    home.work(&["--prefetch", "0"]).check(2, &[], &["--prefetch"]);
    home.work(&["--ack-deadline", "1ms"]).check(2, &[], &["at least 100 ms"]);
    for option in ["--ack-deadline", "--retry-after"] {
        home.work(&[option, "5"]).check(2, &[], &["with a unit"]);
        home.broker.run("sub", &["TRUE", option, "5s"]).check(2, &[], &["--durable"]);
    }
}
