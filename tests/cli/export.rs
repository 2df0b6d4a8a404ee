//! `bfsiena pipeline export`. What the exports compute is tested in `translate`.

use std::fs;

use tempfile::TempDir;

use crate::process::{Ended, run};

const HOURLY: &str = "SELECT city, avg(temp) AS mean FROM events GROUP BY city, TUMBLE(t, '1h')";

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in [
        ("hourly.sql", HOURLY),
        ("in.csv", "city,temp,t\nLund,20,0\nLund,23,9\n"),
        ("in.jsonl", r#"{"city":"Lund","temp":20.5,"t":0}"#),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn export(folder: &TempDir, args: &str) -> Ended {
    let args: Vec<_> = ["pipeline", "export"].into_iter().chain(args.split(' ')).collect();
    run(folder, &args, "")
}

#[track_caller]
fn check_printed(ended: Ended, parts: &[&str]) {
    assert_eq!((ended.status, &*ended.stderr), (0, ""));
    for part in parts {
        assert!(ended.stdout.contains(part), "{part:?} is not in:\n{}", ended.stdout);
    }
}

#[test]
fn a_query_becomes_a_pipeline_file_that_runs() {
    let folder = folder();
    let file = export(&folder, "hourly.sql --input in.csv --time-format s").stdout;
    fs::write(folder.path().join("hourly.toml"), &file).unwrap();
    let ran = run(&folder, &["pipeline", "run", "hourly.toml"], "");
    ran.check(0, &[r#"{"city":"Lund","mean":21.5}"#], &[]);
    assert_eq!(export(&folder, "hourly.toml --format toml").stdout, file);
    check_printed(export(&folder, "hourly.toml --format dot"), &["digraph", "n0 -> n1"]);
    check_printed(export(&folder, "hourly.toml --format rust"), &["fn main", &file]);
    export(&folder, "hourly.toml --input in.csv").check(2, &[], &["query options go with SQL"]);
}

#[test]
fn types_come_from_the_input_a_sample_or_options() {
    let folder = folder();
    let path = folder.path().canonicalize().unwrap();
    let [input, output] = ["in.jsonl", "out"].map(|it| format!("'{}'", path.join(it).display()));
    check_printed(
        export(&folder, "hourly.sql --format flink-sql --input in.jsonl --output out"),
        &["'batch'", "`temp` DOUBLE", &input, &output],
    );
    check_printed(
        export(&folder, "hourly.sql --format flink-java --sample in.csv --topic means"),
        &["class HourlyJob", "`temp` BIGINT", "'url' = 'http://127.0.0.1:4051'"],
    );
    let live = "hourly.sql --format flink-sql --topic means --url http://127.0.0.1:1 --since 5m \
                --type city=string --type t=time";
    export(&folder, live).check(2, &[], &["node `window`: `temp`", "\nhint:", "--type temp="]);
    check_printed(
        export(&folder, &format!("{live} --type temp=float")),
        &["`t` TIMESTAMP_LTZ(9)", "'url' = 'http://127.0.0.1:1'", "'since' = '5m'"],
    );
    check_printed(
        export(&folder, &format!("{live} --type temp=float")),
        &["SET 'execution.checkpointing.interval' = '10s'"],
    );
    export(&folder, &format!("{live} --time-format ms")).check(2, &[], &["time_format"]);
}

#[test]
fn mistakes_are_named() {
    let folder = folder();
    for (args, status, said) in [
        ("--format flink", 2, "flink-sql"),
        ("--format flink-sql --input in.csv", 2, "bfsiena match TRUE"),
        ("--format flink-sql --sample in.csv", 2, "--topic"),
        ("--format flink-sql --sample absent.csv", 1, "cannot read absent.csv"),
        ("--format flink-sql --type t=moment", 2, "expected string"),
        ("--format flink-sql --url 127.0.0.1:1", 2, "http://HOST:PORT"),
    ] {
        export(&folder, &format!("hourly.sql {args}")).check(status, &[], &[said]);
    }
}
