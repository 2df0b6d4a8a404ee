#!/usr/bin/env bash
# Shows that the simulator can fail. Breaks one mechanism at a time in a copy of the source, and
# demands that the simulator reports the promise that depends on it.
#
#   sabotage.sh           tries them all
#   sabotage.sh WORDS     tries those whose description has these words
#   sabotage.sh --check   builds nothing, and only demands that every patch applies
set -euo pipefail
cd "$(dirname "$0")/../.."
wanted=${1:-}
seeds=200
step=4

# Calls a function with: WHAT FILE OLD NEW COMPLAINT
for_each_sabotage() {
    local node=broker/src/node
    $1 'a repair skips what was missed' $node/home/feed/replay.rs \
        'is_for_us && header.after <= self.cursor' 'is_for_us' 'silent loss'
    $1 'resent events are not dropped' client/src/session/inbox.rs \
        'seen.unwrap_or(0)' 'seen.unwrap_or(0).min(0)' 'not once and in order'
    $1 'ready does not wait for other brokers' routing/src/rounds.rs \
        'self.counts.keys().next().copied().unwrap_or(u64::MAX)' 'u64::MAX' 'silent loss'
    $1 'a commit does not sync its events' broker/src/store/appender.rs \
        'events.sync()?;' '' 'not durable'
    $1 'what comes during a commit passes for synced' $node/log/mod.rs \
        'self.writing.take().unwrap_or(0)' \
        'self.writing.take().map_or(0, |_| self.uncommitted.len())' 'not durable'
    $1 'the spool does not sync' broker/src/store/spool/mod.rs \
        'file.write(segment.size, &bytes)?;
        file.sync()?;' 'file.write(segment.size, &bytes)?;' 'acknowledged in vain'
    $1 'a durable forgets its open jobs' $node/queue/saving.rs \
        'if !jobs.is_empty() {' 'if false {' 'job lost'
    $1 'a durable takes replayed events for new' $node/queue/intake.rs \
        'let seen = self.note(publisher, last);' 'let seen = Some(0);' 'acknowledged in vain'
    $1 'a durable does not mark repeats after a restart' $node/queue/mod.rs \
        'tries.attempts.saturating_add(1)' 'tries.attempts' 'unmarked repeat'
    $1 'a rejected job does not hold back its key' client/src/session/subscriber.rs \
        '&& self.settings.key.is_some()' '&& false' 'out of order'
    $1 'a backlog keeps nothing' $node/backlog/level.rs \
        'self.bytes < self.bound().max(slack)' 'self.bytes < self.bound().max(slack) && self.bytes == 0' \
        'needless gap'
    $1 'keys never expire' $node/edge/snapshots/flow.rs \
        'if may_journal {' 'if false {' 'stale view'
    $1 'a new subscription gets no watermarks in force' $node/core/control.rs \
        'in_force.len() > 0' 'false' 'lost watermark'
    $1 'an edge out of reach does not count as delayed' $node/home/feed/loss.rs \
        '!self.loss.is_given_up && !self.is_settled(key)' 'false' 'silent delay'
    $1 'a client does not see for itself that an outage has ended' \
        client/src/session/subscriber.rs \
        '!self.unreachable.is_empty() && !self.is_closed' 'false' 'lasting notice'
    $1 'every request is said to have no responders' $node/edge/publishing.rs \
        'if !verdict.is_wanted(' 'if true || verdict.is_wanted(' 'wrong reply'
    $1 'a reload cuts off nobody' $node/core/admission.rs \
        '!gate.upholds(pass)' 'false' 'beyond the rules'
    $1 'a sample ignores the rule of its caller' $node/edge/sample.rs \
        'visible.matches_ref(event)' 'true' 'wrong sample'
    $1 'a costly subscription stays with the live batches' $node/home/following.rs \
        'if stalls_costly {
                deliverer' 'if false {
                deliverer' 'silent loss'
    $1 'an edge takes a filter in doubt for no match' routing/src/router/mod.rs \
        'if !found.doubts().is_empty() {' 'if false {' 'silent loss'
}

# A patch that no longer applies would leave its check untried, so all are looked at first.
stale=0
check() {
    local source=
    [[ -f $2 ]] && source=$(<"$2")
    if [[ $source != *"$3"* || ${source#*"$3"} == *"$3"* ]]; then
        echo "cannot apply '$1': $2 must have exactly once: $3" >&2
        stale=$((stale + 1))
    fi
}
for_each_sabotage check
((stale == 0)) || { echo "$stale patches do not apply" >&2; exit 1; }
[[ $wanted != --check ]] || exit 0

export CARGO_TARGET_DIR=$PWD/target/sabotage RUST_BACKTRACE=0
copy=$CARGO_TARGET_DIR/source
rm -rf "$copy"
mkdir -p "$copy"
git ls-files -z | xargs -0 cp --parents -t "$copy"
cd "$copy"

tried=0
try() {
    [[ $1 == *"$wanted"* ]] || return 0
    local source report first
    source=$(<"$2")
    echo "${source/"$3"/"$4"}" >"$2"
    cargo build --quiet --locked -p bfsiena-sim
    for ((first = 0; first < seeds; first += step)); do
        report=$("$CARGO_TARGET_DIR/debug/bfsiena-sim" seeds $first $((first + step)) 2>&1) || true
        [[ $report != *"$5"* ]] || break
    done
    echo "$source" >"$2"
    [[ $report == *"$5"* ]] || { echo "not caught: $1" >&2; exit 1; }
    echo "$1: '$5' within $((first + step)) seeds"
    tried=$((tried + 1))
}
for_each_sabotage try
((tried > 0)) || { echo "no sabotage is described as: $wanted" >&2; exit 1; }
