//! The pushes on their way to one client.

use std::rc::Rc;

use bytes::Bytes;
use rollcall_core::push::{ACK_TIMEOUT, SharedPush, Window};
use rollcall_core::time::Moment;
use rollcall_model::Filter;

use crate::harness::{Node, instance, ms, service};

const START: Moment = Moment::START;

/// Successive lists of the service `name`, with the given ids.
fn shared_pushes<const N: usize>(name: &str, ids: [u64; N]) -> [Rc<SharedPush>; N] {
    let mut node = Node::new(1);
    ids.map(|id| {
        node.register(&service(name), instance(80, id as f64));
        SharedPush::new(id, node.query(&service(name), Filter::default()), None)
    })
}

fn subscribed(names: &[&str]) -> Window {
    let mut window = Window::default();
    names.iter().for_each(|name| window.subscribe(&service(name), &Filter::default()));
    window
}

fn sent(window: &mut Window) -> Vec<u64> {
    std::iter::from_fn(|| window.poll_send(START)).map(|(shared_push, _)| shared_push.id).collect()
}

#[test]
fn only_the_latest_list_waits_for_the_ack() {
    let mut window = subscribed(&["pay", "cart"]);
    let [first, second, third] = shared_pushes("pay", [1, 2, 3]);
    window.offer(&first);
    assert_eq!(sent(&mut window), [1]);

    for shared_push in [&second, &third, &second, &shared_pushes("cart", [4])[0]] {
        window.offer(shared_push);
    }
    assert_eq!(sent(&mut window), [4]);
    assert_eq!([&first, &second].map(Rc::strong_count), [1, 1]);
    window.handle_ack(1);
    assert_eq!(sent(&mut window), [3]);
}

#[test]
fn an_unacknowledged_push_is_fetched_again_unless_a_newer_one_waits() {
    let mut window = subscribed(&["pay", "cart"]);
    let [old, new] = shared_pushes("pay", [1, 2]);
    let [only] = shared_pushes("cart", [3]);
    window.offer(&old);
    window.offer(&only);
    assert_eq!(sent(&mut window), [1, 3]);
    window.offer(&new);

    assert_eq!(window.poll_resend(START + (ACK_TIMEOUT - ms(1))), None);
    assert_eq!(window.timeout_at(), Some(START + ACK_TIMEOUT));
    assert_eq!(window.poll_resend(START + ACK_TIMEOUT), Some(service("cart")));
    assert_eq!(sent(&mut window), [2]);
}

#[test]
fn pushes_for_an_ended_or_replaced_subscription_are_dropped() {
    let mut window = subscribed(&["pay", "cart"]);
    let [pay] = shared_pushes("pay", [1]);
    let [cart] = shared_pushes("cart", [2]);
    window.offer(&pay);
    window.unsubscribe(&service("pay"));
    window.subscribe(&service("cart"), &Filter::new("east", false).unwrap());
    assert!(!window.offer(&pay) && !window.offer(&cart) && !window.can_send());
}

#[test]
fn subscriptions_keep_their_turns_when_another_ends_and_starts_again() {
    let mut window = subscribed(&["pay", "cart", "mail"]);
    let [pay] = shared_pushes("pay", [1]);
    let [cart, later] = shared_pushes("cart", [2, 4]);
    let [mail] = shared_pushes("mail", [3]);
    for shared_push in [&pay, &cart, &mail] {
        window.offer(shared_push);
    }
    window.unsubscribe(&service("cart"));
    window.subscribe(&service("cart"), &Filter::default());
    window.offer(&later);
    assert_eq!(sent(&mut window), [1, 3, 4]);
}

#[test]
fn each_transport_encodes_a_push_once_and_gets_only_its_own_bytes() {
    struct Lines;
    struct Datagrams;
    let [shared_push] = shared_pushes("pay", [1]);

    assert_eq!(shared_push.encoded::<Lines>(|| Bytes::from("line")), "line");
    assert_eq!(shared_push.cached::<Datagrams>(), None);
    assert_eq!(shared_push.encoded::<Datagrams>(|| Bytes::from("datagram")), "datagram");
    assert_eq!(shared_push.encoded::<Lines>(|| panic!("encoded twice")), "line");
    assert_eq!(shared_push.cached::<Datagrams>(), Some(Bytes::from("datagram")));
}
