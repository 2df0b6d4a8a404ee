//! The systemd unit, as far as it can be tried without systemd.

use std::process::Command;

use crate::network::Broker;

const UNIT: &str = include_str!("../../packaging/bfsiena.service");

#[test]
fn the_reload_needs_no_program_but_a_shell() {
    let broker = Broker::start("a", &[]);
    let reload = UNIT.lines().rev().find_map(|line| line.strip_prefix("ExecReload=")).unwrap();
    let script = reload.strip_prefix("/bin/sh -c ").unwrap().trim_matches('\'');
    let script = script.replace("${MAINPID}", &broker.process.id().to_string());
    let mut shell = Command::new("/bin/sh");
    assert!(shell.args(["-c", &script]).env("PATH", "/nowhere").status().unwrap().success());
    broker.process.said("reloaded");
}

#[test]
fn a_port_that_is_taken_for_a_while_is_tried_again_without_end() {
    let holder = Broker::start("a", &[]);
    let status = crate::process::run(".", &["broker", "--listen", &holder.url], "").status;
    let (unit, service) = UNIT.split_once("\n[Service]\n").unwrap();
    let fatal = service.lines().find_map(|line| line.strip_prefix("RestartPreventExitStatus="));
    assert!(status != 0 && fatal != Some(&status.to_string()), "{status}");
    assert!(unit.lines().any(|line| line == "StartLimitIntervalSec=0"));
}
