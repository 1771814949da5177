//! A timeout for work that nearly always finishes at once, and so should not have to set a timer.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

/// Runs `work`, and starts a timer of `limit` only if the work is not done after `polls` polls.
/// Returns `None` if that timer runs out.
pub(crate) async fn lazy_timeout<T>(
    mut polls: u8,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    let mut work = pin!(work);
    let early = poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Ready(done) => Poll::Ready(Some(done)),
        Poll::Pending if polls <= 1 => Poll::Ready(None),
        Poll::Pending => {
            polls -= 1;
            // Ask for the next poll. Stalled work wakes nobody, and its timer would never start.
            cx.waker().wake_by_ref();
            Poll::Pending
        }
    });
    match early.await {
        None => Box::pin(tokio::time::timeout(limit, work)).await.ok(),
        done => done,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_never_wakes_still_runs_out() {
        assert_eq!(lazy_timeout(2, Duration::ZERO, std::future::pending::<()>()).await, None);
        assert_eq!(lazy_timeout(1, Duration::ZERO, async { 7 }).await, Some(7));
    }
}
