//! A member of a durable subscription whose application is at the far end of a socket.

use crate::{Filters, Message, Subscription};

/// Lets a gateway send jobs ahead to its application without beginning them.
///
/// The stream then yields each job as an offer, which stays among those that the member has ahead.
/// The application says when it begins one and when it has none, so the member asks for as many
/// as it would for an application in this process.
#[derive(Debug)]
pub struct Offers(Filters);

impl Offers {
    /// The subscription must be durable, and must not have been read yet.
    pub fn of(subscription: &Subscription) -> Self {
        let filters = subscription.filters();
        filters.handle.shared.with(|session| session.make_offers(filters.id));
        Self(filters)
    }

    /// The application has begun this job, whose deadline runs from now.
    pub fn begin(&self, job: &Message) {
        let Filters { handle, id } = &self.0;
        job.id().into_iter().for_each(|job| handle.shared.with(|s| s.begin_offer(*id, job)));
    }

    /// The application waits for a job.
    pub fn pull(&self) {
        self.0.handle.shared.with(|session| session.pull(self.0.id));
    }

    /// Gives back the jobs that have not been begun, which makes a [recall](Self::recalled).
    pub fn release(&self) {
        self.0.handle.shared.with(|session| session.give_back(self.0.id));
    }

    /// Waits until the offers so far are void. The stream yields no newer one before this has
    /// returned, so the two cannot be mixed up. Cancel-safe.
    pub async fn recalled(&self) {
        self.0.handle.shared.until(|session, waker| session.poll_recall(self.0.id, waker)).await;
    }
}
