//! Whom a broker turns away, and what it tells them.

use bfsiena_broker::Broker;
use bfsiena_client::status::LinkState;
use bfsiena_client::{Client, Error};

use crate::brokers::{chain, client, start, start_with, status, until_joined};
use crate::events::{expect_only, publish, subscribe};
use crate::proxy::Proxy;
use crate::waiting::{soon, status_when};

#[tokio::test]
async fn a_second_broker_of_one_name_is_refused_until_the_first_leaves() {
    let [a, b] = chain().await;
    let twin = start("a", &[b.in_process()]).await;
    expect_refusal(&twin, "already has a running broker named `a`").await;
    let subscription = subscribe(&client(&b).await, "TRUE").await;
    publish(&client(&a).await, 0..10).await;

    soon(a.shut_down()).await;
    until_joined([&twin, &b]).await;
    publish(&client(&twin).await, 10..20).await;
    expect_only(subscription, 0..20).await;
}

#[tokio::test]
async fn a_broker_of_another_network_is_refused() {
    let [a] = chain().await;
    let stranger = start_with("b", &[a.in_process()], |c| c.network = "staging".into()).await;
    expect_refusal(&stranger, r#"is in the network "staging""#).await;
    assert_eq!(status(&a).await.brokers, ["a"]);
}

#[tokio::test]
async fn a_broker_that_dials_itself_is_told_so() {
    let proxy = Proxy::closed().await;
    let a = start("a", &[proxy.address()]).await;
    proxy.open(&a);
    expect_refusal(&a, "this broker's own").await;
}

#[tokio::test]
async fn a_client_beyond_the_limit_is_refused_until_another_leaves() {
    let a = start_with("a", &[], |config| config.max_connections = 2).await;
    let (first, second) = (client(&a).await, client(&a).await);
    let error = soon(Client::connect(a.in_process())).await.unwrap_err();
    assert!(matches!(error, Error::Connect { .. }) && error.to_string().contains("limit of 2"));

    drop(second);
    status_when(&first, |status| status.clients == 1).await;
    assert_eq!(status(&a).await.clients, 2);
}

#[tokio::test]
async fn a_client_with_a_bad_name_is_refused() {
    let [a] = chain().await;
    for name in [String::new(), "two\nlines".into(), "n".repeat(256)] {
        let error = soon(Client::connect(a.in_process()).name(name)).await.unwrap_err();
        assert!(error.to_string().contains("1 to 255 bytes"), "{error}");
    }
}

#[tokio::test]
async fn connecting_tries_each_broker_once() {
    let [a] = chain().await;
    let dead = Proxy::closed().await;
    let error = soon(Client::connect(dead.address())).await.unwrap_err();
    assert!(matches!(error, Error::Connect { .. }), "{error}");
    assert!(matches!(soon(Client::connect(Vec::new())).await, Err(Error::Connect { .. })));
    assert!(matches!(soon(Client::connect("127.0.0.1:port")).await, Err(Error::Address(_))));

    let client = soon(Client::connect(vec![dead.address(), a.in_process()])).await.unwrap();
    assert_eq!(soon(client.status()).await.unwrap().name, "a");
}

async fn expect_refusal(dialer: &Broker, reason: &str) {
    let client = client(dialer).await;
    let status = status_when(&client, |status| {
        status.links.iter().any(|link| link.reason.as_ref().is_some_and(|r| r.contains(reason)))
    });
    let status = status.await;
    assert_eq!((status.brokers.len(), status.links[0].state), (1, LinkState::Down));
}
