use crate::plan::{Plan, sketch};

/// Expects one problem, whose `node: message` starts with `expected`, or none if that is empty.
/// The last node needs no reader.
#[track_caller]
fn check(nodes: &[&str], expected: &str) {
    let plan = sketch::plan(nodes);
    let (error, last) = (plan.check().err(), plan.nodes.last().map(|node| &node.name));
    let problems = error.iter().flat_map(|error| error.problems());
    let found: Vec<String> = problems
        .filter(|it| it.node.as_ref() != last || !it.message.starts_with("nothing reads"))
        .map(|problem| format!("{}: {}", problem.node.as_deref().unwrap_or(""), problem.message))
        .collect();
    match &found[..] {
        [] => assert_eq!(expected, "", "{nodes:?} passed"),
        [one] => assert!(!expected.is_empty() && one.starts_with(expected), "{one}"),
        _ => panic!("{found:#?}"),
    }
}

const S: &str = "s subscribe";

#[test]
fn edges() {
    check(&[], ": a pipeline has 1 to 1000 nodes");
    check(&[S, S], "s: `name`: an earlier node");
    check(&["a.b subscribe"], "a.b: `name`: a name is");
    check(
        &["src subscribe", "p<scr peek"],
        "p: `from`: there is no node `scr`; did you mean `src`",
    );
    check(&[S, "p<s.lat peek"], "p: `from`: `s` has no port `lat`; did you mean `late`?");
    check(&[S, "b<s branch cases={ x='a' }", "p<b peek"], "p: `from`: `b` is a branch");
    check(&[S, "b<s branch cases={ x='a' }", "u<b.x,b.else,s.late union"], "");
    check(&[S, "t<s subscribe"], "t: `from`: `subscribe` takes no input, not 1");
    check(&[S, "p<s,s peek"], "p: `from`: `peek` takes one input, not 2");
    check(&[S, "l<s lookup key='k', into='t'"], "l: `from`: `lookup` takes two inputs, not 1");
    check(&["u union"], "u: `from`: `union` takes at least one");
    check(&[S, "o<s write", "p<o peek"], "p: `from`: `o` is a sink");
    check(&[S, "p<s peek", "o<s write"], "p: nothing reads its output");
    check(
        &["o<b write", "a<c peek", "b<a peek", "c<b peek"],
        "b: `from`: this is a cycle: b -> c -> a -> b",
    );
    check(&["a<a peek"], "a: `from`: this is a cycle: a -> a");
    check(&[S, "c<s code kind='map'"], "c: `op`: this stands for source code");
    assert!(sketch::plan(&[S]).check().is_err());
}

#[test]
fn nodes_are_ordered_behind_their_inputs() {
    let plan = sketch::plan(&["o<u write", "a subscribe", "u<b,a union", "b subscribe", S]);
    assert_eq!(plan.order(), [1, 3, 2, 0, 4]);
}

#[test]
fn files() {
    check(&["a read file='-'", "b read file='-'", "u<a,b union"], "b: `file`: stdin is already");
    check(&["a read file=['x', 'x']", "o<a write file='y'"], "");
    check(&["a read file='x'", "o<a write file='src/../x'"], "o: `file`: this would overwrite");
    check(&[S, "o<s write file='x'", "p<s write file='./x'"], "p: `file`: ./x is already written");
    check(&["a read file='-'", "o<a write", "p<a write"], "");
    check(&[S, "o<s write format='csv'", "p<s write"], "p: `file`: stdout is already written");
    check(&["a read file=[]"], "a: `file`: expected a path");
    check(&["a read file='x', delimiter='ab'"], "a: `delimiter`: expected one ASCII character");
    check(&["a read file='x', types={ b='blob' }"], "a: `types.b`: expected string, int");
}

#[test]
fn time() {
    let (file, hourly) = ("s read file='x'", "w<s window window={ size='1h' }");
    check(&[file, hourly], "w: this needs the time of each event, and `s` reads a file");
    check(&[file, "j<s,s join as=['a', 'b'], within=['0s', '1s']"], "j: this needs the time");
    check(&["s read file='x', time='$time'", hourly], "s: `time`: events in a file have no");
    check(&["s read file='x', time='t'", hourly], "");
    check(&["s read file='-'", hourly], "");
    check(&["t read file='x'", "a subscribe", "s<a,t lookup key='k', into='t'", hourly], "");
    check(&[file, "w<s window window='whole'"], "");
    check(&[S, "w<s window window='whole'"], "w: `window`: this waits for the end");
    check(&[S, "o<s sort by='a'"], "o: `window`: this waits for the end");
    check(&[S, hourly, "o<w sort by='window_end'"], "");
    let error =
        Plan::from_toml(&format!("time_zone = 'Mars'\n{}", sketch::toml(&[S, "o<s write"])));
    assert!(error.unwrap_err().to_string().starts_with("line 1: `time_zone`: unknown time zone"));
}

#[test]
fn settings() {
    check(&["s subscribe key='k'"], "s: `key`: this divides events within a `group`");
    for (node, expected) in [
        ("filter where='a >'", "`where`: expected"),
        ("filter where='a + 1'", "`where`: "),
        ("window window={ size='0s' }", "`window.size`: must be above zero"),
        ("window window={ rows=2, advance=0 }", "`window.advance`: must be above zero"),
        ("window window={ rows=2 }, aggregates={ n='total(a)' }", "`aggregates.n`: "),
        ("window window={ rows=2 }, key='n', aggregates={ n='count(*)' }", "the name `n` is used"),
        ("window window={ rows=2 }, key='window_end'", "the name `window_end` is used twice"),
        ("map select=['a.x', 'b.x']", "`select`: the name `x` is used twice"),
        ("branch cases={ else='a' }", "`cases.else`: this port exists already"),
        ("flat_map value='lower(a)', into='b'", "`value`: this is text; expected an array"),
        ("shed rate=0", "`rate`: must be above zero"),
    ] {
        check(&[S, &format!("n<s {node}")], &format!("n: {expected}"));
    }
    let join = |keys| format!("j<s,s join as=['a', 'b'], {keys}");
    check(&[S, &join("within=['1s', '-1s']")], "j: `within`: the interval is empty");
    check(
        &[S, &join("within=['0s', '0s'], left_key='k'")],
        "j: `right_key`: the keys have 1 and 0",
    );
    check(&[S, "j<s,s join within=['0s', '0s']"], "j: `as`: the two sides need different names");
}

#[test]
fn columns_and_types() {
    let rows = "w<s window window={ size='1h' }, key={ city='lower(c)', any='x' }, \
                aggregates={ n='count(*)', at='max($time)' }";
    for (node, expected) in [
        ("filter where=\"n > 1 AND city LIKE 'a%' AND any.b[0] AND at > '2026'\"", ""),
        ("filter where='citty IS NULL'", "there is no column `citty` here; did you mean `city`?"),
        ("filter where='n.a'", "`n.a` cannot exist: it looks inside a number"),
        ("filter where='city > 1'", "`city` is text and `1` is a number"),
        ("filter where=\"n IN ('a')\"", "`n` is a number and `'a'` is text"),
        ("filter where='window_end < $time AND at - window_start > 5'", ""),
        ("filter where=\"city || n = 'a1'\"", ""),
        ("filter where='at + 1 > 2'", "`at` is text, where a number is needed"),
        ("filter where='n'", "`n` is a number, where a boolean is needed"),
        ("filter where='any OR NOT n'", "`n` is a number, where a boolean is needed"),
    ] {
        let expected = if expected.is_empty() { "" } else { &format!("n: `where`: {expected}") };
        check(&[S, rows, &format!("n<w {node}")], expected);
    }
    check(
        &[S, rows, "r<w reduce aggregates={ t='sum(city)' }"],
        "r: `aggregates.t`: `city` is text",
    );
    check(
        &[S, rows, "m<w map set={ n='city' }", "f<m filter where='n > 1'"],
        "f: `where`: `n` is text",
    );
    check(&[S, rows, "u<w,s union", "f<u filter where='other AND city > 1'"], "");
    check(
        &[S, rows, "m<s map select='a'", "u<w,m union", "f<u filter where='b'"],
        "f: `where`: there is no",
    );
    check(&["s read file='x', types={ zip='text' }, where='zip = 1'"], "s: `where`: `zip` is text");

    let join = |keys| format!("j<w,s join within=['0s', '1s'], {keys}");
    check(&[S, rows, &join("key='city', where='w.n < s.any'")], "");
    check(&[S, rows, &join("where='w.m'")], "j: `where`: there is no column `m`");
    check(
        &[S, rows, &join("where='city'")],
        "j: `where`: there is no column `city` here; expected `s`, `w`",
    );
    check(
        &[S, rows, &join("left_key='n', right_key='lower(k)'")],
        "j: `right_key`: `n` is a number and",
    );
}

#[test]
fn every_problem_has_a_paragraph() {
    let text = sketch::toml(&["s subscribe where='a = NULL'", "o<z write"]);
    let error = Plan::from_toml(&text).unwrap_err().to_string();
    let (first, second) = error.split_once("\n\n").unwrap();
    assert!(first.starts_with("node `s`, line 3: `where`: a comparison with NULL"), "{first}");
    assert!(first.contains("a = NULL\n") && first.contains("^^^"), "{first}");
    assert_eq!(second, "node `o`, line 4: `from`: there is no node `z`; expected `s`");
}
