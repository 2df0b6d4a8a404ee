//! The state of a subscription, in words that several tables share.

use bfsiena_client::inspect::SubscriptionStatus;
use indicatif::HumanCount;

/// The age of its oldest event.
pub fn oldest(subscription: &SubscriptionStatus) -> String {
    if subscription.backlog == 0 { "-".into() } else { age(subscription.backlog_age_seconds) }
}

/// An age in the largest unit of which it has two.
pub fn age(seconds: f64) -> String {
    let units = [(86_400.0, "d"), (3_600.0, "h"), (60.0, "min")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds >= 2.0 * size).unwrap_or((1.0, "s"));
    format!("{:.1} {unit}", seconds / size)
}

/// Its clients, each with the jobs that it holds.
pub fn members(subscription: &SubscriptionStatus) -> String {
    if subscription.members.is_empty() {
        return subscription.clients.join(", ");
    }
    let members = subscription.members.iter().map(|member| match member.holds {
        0 => member.client.clone(),
        holds => format!(
            "{} holds {} for {}",
            member.client,
            HumanCount(holds),
            age(member.held_seconds)
        ),
    });
    members.collect::<Vec<_>>().join(", ")
}

/// Whatever is amiss with it.
pub fn troubles(subscription: &SubscriptionStatus) -> impl Iterator<Item = &'static str> {
    let is_deserted = subscription.clients.is_empty();
    [
        (is_deserted, "no members"),
        (!is_deserted && !subscription.reading, "not reading"),
        (subscription.is_pacing, "pacing"),
        (subscription.is_backlog_full, "full"),
    ]
    .into_iter()
    .filter_map(|(applies, word)| applies.then_some(word))
}

/// Its filter, or the size of its set.
pub fn filter(subscription: &SubscriptionStatus) -> String {
    let set = || format!("a set of {}", HumanCount(subscription.filters));
    let filter = subscription.filter.clone().unwrap_or_else(set);
    match subscription.costly_filters {
        0 => filter,
        costly => format!("{filter} ({} too costly to share)", HumanCount(costly)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_takes_the_unit_that_fits() {
        let ages = [0.04, 119.0, 150.0, 9_000.0, 259_200.0].map(age);
        assert_eq!(ages, ["0.0 s", "119.0 s", "2.5 min", "2.5 h", "3.0 d"]);
    }
}
