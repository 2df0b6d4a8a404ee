//! `bfsiena bench`, for its output and not its figures.

use std::fs;

use tempfile::TempDir;

use crate::process::run;

#[test]
fn match_prints_a_row_for_a_generated_workload() {
    let ended = run(".", &["bench", "match", "--workload", "boxes", "--filters", "500"], "");
    let names: Vec<_> = ended.stdout.lines().filter_map(|row| row.split(' ').next()).collect();
    assert_eq!((ended.status, names), (0, vec!["workload", "boxes"]), "{ended:?}");
}

#[test]
fn match_measures_a_users_own_files() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("filters"), "n > 0\nn = 2\n0 < n\n").unwrap();
    let args = ["bench", "match", "--filters-file", "filters", "--events", "-", "--json"];
    let ended = run(&folder, &args, "n\n1\n2\n");
    let report: serde_json::Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(report["filters"], 3);
    assert_eq!(report["matches_per_event"], 1.5);

    run(&folder, &args, "").check(1, &[], &["no event"]);
    run(&folder, &args[..4], "").check(2, &[], &["--events"]);
    run(&folder, &["bench", "match", "--workload", "tiker"], "").check(2, &[], &["ticker"]);
}
