//! The manual is true: its commands run, its Rust compiles, and its links lead somewhere.
//!
//! `page`, `ports` and `terminal` are the harness.

mod links;
mod page;
mod ports;
mod samples;
mod terminal;

use self::page::Page;
use self::terminal::Terminal;

/// Types a page's commands into one terminal, from top to bottom.
fn follow(path: &str) {
    let steps = Page::read(path).steps();
    assert!(!steps.is_empty(), "{path} has no commands");
    let mut terminal = Terminal::open();
    for step in &steps {
        if let Err(problem) = terminal.run(step) {
            panic!("{path}: `{}`: {problem}\n\n{}", step.command, terminal.screen());
        }
    }
}

#[test]
fn the_readme_runs() {
    follow("README.md");
}

#[test]
#[ignore = "needs curl and mosquitto-clients"]
fn the_tutorial_runs() {
    follow("docs/tutorial.md");
}

#[test]
#[ignore = "needs python3 and mosquitto-clients"]
fn the_example_of_two_sites_runs() {
    follow("examples/two_sites/README.md");
}

#[test]
fn the_example_of_price_alerts_runs() {
    follow("examples/price_alerts/README.md");
}

#[test]
fn the_example_of_keyword_alerts_runs() {
    follow("examples/keyword_alerts/README.md");
}

#[test]
fn the_example_of_a_geofence_runs() {
    follow("examples/geofence/README.md");
}

#[test]
#[ignore = "needs sqlite3, and the Python package in $BFSIENA_PYTHON"]
fn the_example_of_an_audit_trail_runs() {
    follow("examples/audit/README.md");
}

#[test]
#[ignore = "needs the Python package in $BFSIENA_PYTHON"]
fn the_example_of_notifications_runs() {
    follow("examples/notifications/README.md");
}

#[test]
fn a_stale_command_or_output_is_noticed() {
    let cases = [
        ("$ bfsiena status --gone", "ended with status 2"),
        ("$ echo one\ntwo", "printed `one`"),
        ("$ echo one; echo two\none", "printed `two`"),
        ("$ echo one; echo two\ntwo\none", "printed `two`"),
        ("$ bfsiena broker &", "nothing to wait for"),
    ];
    for (block, expected) in cases {
        let steps = Page::new(format!("```console\n{block}\n```")).steps();
        let problem = Terminal::open().run(&steps[0]).unwrap_err();
        assert!(problem.contains(expected), "{block}: {problem}");
    }
}
