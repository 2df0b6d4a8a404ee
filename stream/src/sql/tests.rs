use super::*;
use crate::plan::{Columns, Window};

const NEAR: &str = "b.t BETWEEN a.t AND a.t + INTERVAL 5 SECOND";

/// Queries, in which `NEAR` is short for [`NEAR`], and their plans.
#[rustfmt::skip]
const PLANS: &[(&str, &str)] = &[
    ("SELECT * FROM events WHERE x > 1;", "events x > 1 @"),
    ("SELECT n --x\nFROM events", "events @ | select n=n"),
    ("select e.a.b, x+1, order n from events e limit 3",
     "events @ | limit 3 | select b=a.b, x+1=x + 1, n=order"),
    ("SELECT *, -x AS y FROM events ORDER BY y DESC NULLS FIRST",
     "events @ | order -x desc first Whole | select * y=-x"),
    ("SELECT DISTINCT lower(c) l FROM events ORDER BY 1",
     "events @ | select l=lower(c) | distinct | order l Whole"),
    ("SELECT * FROM events e WHERE ANY i IN e.xs SATISFIES i = e.i END",
     "events ANY i_2 IN xs SATISFIES i_2 = i END @"),
    ("SELECT o, window_start, window_end, count(*) AS n, avg(d) AS mean FROM events WHERE x > 5 \
      GROUP BY o, TUMBLE(date, '1d') HAVING n > 3 ORDER BY mean DESC LIMIT 5",
     "events x > 5 @ date | window o=o 86400s/86400s n=count(*), mean=avg(d) | having n > 3 \
      | order mean desc 5"),
    ("SELECT sum(x) / COUNT(*) r FROM events GROUP BY k, HOP(INTERVAL 1 MINUTE, INTERVAL '5 Seconds') \
      HAVING count(*) > 1 AND window_end > TIMESTAMP '2026-01-01'",
     "events @ $time | window k=k 60s/5s sum(x)=sum(x), count(*)=count(*) | having \"count(*)\" > 1 \
      AND CAST(window_end AS time) > CAST('2026-01-01' AS time) \
      | select r=\"sum(x)\" / \"count(*)\""),
    ("SELECT w, count(*) n FROM events, UNNEST(split(line, ' ')) AS w WHERE w <> '' AND ok GROUP BY 1",
     "events ok @ | unnest w=line by \" \" | where w <> '' | window w=w Whole n=count(*)"),
    ("SELECT t.x FROM events CROSS JOIN UNNEST(xs) AS t(x)", "events @ | unnest x=xs | select x=x"),
    ("SELECT *, unnest(xs) x FROM events", "events @ | unnest x=xs"),
    ("SELECT * FROM events a, events b WHERE a.k = b.k AND a.o AND b.p AND a.t < b.t \
      AND a.t + INTERVAL '5' SECOND > CAST(b.t AS time)",
     "events o OR p @ t | left o | right p | join a[k] b[k] [1, 4999999]"),
    ("SELECT * FROM events a LEFT JOIN events b ON NEAR AND a.big AND b.p WHERE a.o AND b.k IS NULL",
     "events o OR p @ t | left o | right p | join a[] b[] [0, 5000000] left a.big \
      | where b.k IS NULL"),
    ("SELECT b.$topic x FROM events a JOIN events b ON a.o AND b.t BETWEEN a.$time - '1s' AND a.$time",
     "events @ CASE WHEN o THEN $time END, t | left o | right TRUE \
      | right_envelope * $topic=$topic | join a[]$time b[]t [-1000000, 0] | select x=b.\"$topic\""),
    ("SELECT count(*) n FROM events a JOIN events b ON NEAR GROUP BY TUMBLE(b.t, '1s')",
     "events @ t | left TRUE | right TRUE | join a[] b[] [0, 5000000] \
      | window 1s/1s n=count(*) | select n=n"),
];

/// Queries, the text that their error marks, and a part of its message.
#[rustfmt::skip]
const ERRORS: &[(&str, &str, &str)] = &[
    ("SELECT x FROM events WHERE", "", "the query ends"),
    ("SELECT n--1\nFROM events", "--", "two minus signs"),
    ("SELECT x FROM flights", "flights", "expected `events`"),
    ("SELECT a.x, b.x FROM events", "b.x", "two columns"),
    ("SELECT sum(x) + e.y FROM events e", "e.y", "neither in GROUP BY"),
    ("SELECT sum(max(x)) FROM events", "sum(max(x))", "within an aggregate"),
    ("SELECT x FROM events WHERE sum(x) > 1", "sum(x)", "cannot stand here"),
    ("SELECT window_end, count(*) FROM events", "window_end", "no window"),
    ("SELECT x FROM events ORDER BY 2", "2", "number of a column"),
    ("SELECT DISTINCT x FROM events ORDER BY y", "y", "must be selected"),
    ("SELECT count(*) FROM events GROUP BY ROWS(5) LIMIT 1", "LIMIT 1", "ROWS"),
    ("SELECT 1 FROM events GROUP BY TUMBLE(t, 5)", "TUMBLE(t, 5)", "with a unit"),
    ("SELECT 1 FROM events GROUP BY SESSION('0s')", "SESSION('0s')", "zero"),
    ("SELECT 1 FROM events GROUP BY TUMBLE(INTERVAL 1 MONTH)", "INTERVAL 1 MONTH", "vary"),
    ("SELECT 1 FROM events, UNNEST(xs) x GROUP BY TUMBLE(x.t, '1s')", "TUMBLE(x.t, '1s')", "element"),
    ("SELECT * FROM (SELECT * FROM events)", "SELECT", "subqueries"),
    ("SELECT * FROM events a RIGHT JOIN events b ON NEAR", "RIGHT", "not supported"),
    ("SELECT * FROM events a, events b, events c", "events c", "only two"),
    ("SELECT k FROM events a JOIN events b ON NEAR", "k", "which side"),
    ("SELECT * FROM events a JOIN events b ON b.t < a.t + '1s'", "b.t < a.t + '1s'", "lower bound"),
    ("SELECT * FROM events a JOIN events b ON b.t < a.t + 5", "b.t < a.t + 5", "no unit"),
    ("SELECT 1 FROM events a JOIN events b ON NEAR GROUP BY TUMBLE(a.t, '1s')",
     "TUMBLE(a.t, '1s')", "time of the joined rows"),
];

#[test]
fn queries_lower_to_plans() {
    for (sql, expected) in PLANS {
        let mut plan = Plan::from_sql(&sql.replace("NEAR", NEAR)).expect(sql);
        let nodes: Vec<_> = plan.nodes.iter().map(describe).collect();
        assert_eq!(nodes.join(" | "), *expected, "{sql}");
        let from = vec![plan.nodes[nodes.len() - 1].name.clone()];
        let op = Op::Write { file: "-".into(), format: Default::default() };
        plan.nodes.push(Node { name: "out".into(), from, op });
        // Only a file can be read to its end, and only a subscription has envelopes.
        let Op::Subscribe { filter, clock, .. } = plan.nodes[0].op.clone() else { panic!("{sql}") };
        let (files, input) = (vec!["events.jsonl".into()], Default::default());
        if !sql.contains('$') && clock.time != ["$time"] {
            plan.nodes[0].op = Op::Read { files, filter, input, clock };
        }
        plan.check().expect(sql);
    }
}

#[test]
fn mistakes_are_marked() {
    for (sql, marked, message) in ERRORS {
        let sql = sql.replace("NEAR", NEAR);
        let error = Plan::from_sql(&sql).expect_err(&sql);
        assert_eq!(&sql[error.span()], *marked, "{sql}: {error}");
        assert!(error.message().contains(message), "{sql}: {error}");
    }
}

#[test]
fn lists_and_nesting_are_bounded() {
    let long = format!("SELECT 1 FROM events GROUP BY {}x", "x, ".repeat(MAX_LIST_ITEMS));
    let deep = format!("SELECT {}", "sum(".repeat(10_000));
    for sql in [long, deep] {
        assert!(Plan::from_sql(&sql).unwrap_err().message().contains("limit"));
    }
}

#[test]
fn mutated_queries_give_a_plan_or_a_place() {
    let queries = PLANS.iter().map(|case| case.0).chain(ERRORS.iter().map(|case| case.0));
    let queries: Vec<_> = queries.map(|sql| sql.replace("NEAR", NEAR)).collect();
    let pieces = |index: usize| queries[index].split_inclusive([' ', '(', '.']).collect::<Vec<_>>();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..20_000 {
        let [mut query, donor] = [(); 2].map(|()| pieces(random.usize(..queries.len())));
        let (at, from) = (random.usize(..query.len()), random.usize(..donor.len()));
        let taken = donor[from..].iter().copied().take(random.usize(..4));
        query.splice(at..query.len().min(at + random.usize(..3)), taken);
        let sql = query.concat();
        match Plan::from_sql(&sql) {
            Ok(plan) => assert_eq!(plan.nodes[0].name, EVENTS, "{sql}"),
            Err(error) => assert!(sql.get(error.span()).is_some(), "{sql}"),
        }
    }
}

fn describe(node: &Node) -> String {
    let list = |columns: &Columns| {
        columns.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", ")
    };
    let word = |is_there: bool, word: &str| if is_there { word.to_owned() } else { String::new() };
    let shape = |window: &Window| match window {
        Window::Time { size, advance } => format!("{size:?}/{advance:?}"),
        other => format!("{other:?}"),
    };
    let mut words = vec![node.name.clone()];
    match &node.op {
        Op::Subscribe { filter, clock, .. } => {
            words.extend(filter.clone().into_iter().chain(["@".into(), clock.time.join(", ")]));
        }
        Op::Filter { condition } => words.push(condition.clone()),
        Op::Limit { count } => words.push(count.to_string()),
        Op::Map { columns, keep } => words.extend([word(*keep, "*"), list(columns)]),
        Op::FlatMap { value, split, into } => {
            words.push(format!("{into}={value}"));
            words.extend(split.iter().map(|split| format!("by {split:?}")));
        }
        Op::Window { key, window, aggregates } => {
            words.extend([list(key), shape(window), list(aggregates)]);
        }
        Op::Sort { by, limit, window } => {
            for it in by {
                let (direction, nulls) =
                    (word(it.descending, "desc"), word(it.nulls_first, "first"));
                words.extend([it.value.clone(), direction, nulls]);
            }
            words.extend(limit.iter().map(u64::to_string).chain(window.iter().map(shape)));
        }
        Op::Join(join) => {
            for side in &join.sides {
                let time = side.time.as_deref().unwrap_or_default();
                words.push(format!("{}[{}]{time}", side.name, side.key.join(", ")));
            }
            words.extend([format!("{:?}", join.within_us), word(join.left, "left")]);
            words.extend(join.condition.clone());
        }
        _ => {}
    }
    words.retain(|word| !word.is_empty());
    words.join(" ")
}
