//! Promises of `Board`.

use std::collections::BTreeMap;

use super::support::{ODD_KEYS, race, run};
use crate::Millis;
use crate::ports::{Backend, Offer, PortResult};

fn offer(queue: &str, since: Millis) -> Offer {
    Offer { queue: queue.into(), since, run: run(since), call: 1 }
}

fn mail(times: impl IntoIterator<Item = Millis>) -> Vec<Offer> {
    times.into_iter().map(|since| offer("mail", since)).collect()
}

pub async fn offers_come_oldest_first_and_hide_until_their_time(
    backend: &Backend,
) -> PortResult<()> {
    let board = &backend.board;
    board.post(mail([100, 9, 20])).await?;
    assert_eq!(board.take("mail", 0, 0, 50).await?, []);
    assert_eq!(board.take("other", 5, 0, 50).await?, []);
    assert_eq!(board.take("mail", 2, 0, 50).await?, mail([9, 20]));
    assert_eq!(board.take("mail", usize::MAX, 49, 500).await?, mail([100]));
    assert_eq!(board.sizes().await?, [("mail".into(), 3)].into());

    assert_eq!(board.take("mail", 5, 50, 500).await?, mail([9, 20]));
    board.give_back(&offer("mail", 20)).await?;
    assert_eq!(board.take("mail", 5, 51, 500).await?, mail([20]));
    Ok(())
}

pub async fn an_offer_is_its_four_fields_and_stays_single(backend: &Backend) -> PortResult<()> {
    let board = &backend.board;
    let longest = "鍵".repeat(199);
    let mut sizes = BTreeMap::new();
    for queue in ODD_KEYS.into_iter().chain([longest.as_str()]) {
        let first = offer(queue, 1);
        let mut offers = vec![
            Offer { since: 2, ..first.clone() },
            Offer { run: run("other"), ..first.clone() },
            Offer { call: 2, ..first.clone() },
            first.clone(),
        ];
        board.post(vec![first.clone(), first]).await?;
        board.post(offers.clone()).await?;

        let mut taken = board.take(queue, 10, 0, 50).await?;
        taken.sort();
        offers.sort();
        assert_eq!(taken, offers);
        sizes.insert(queue.to_owned(), 4);
    }
    assert_eq!(board.sizes().await?, sizes);
    Ok(())
}

pub async fn a_removed_offer_does_not_come_back(backend: &Backend) -> PortResult<()> {
    let board = &backend.board;
    board.post(Vec::new()).await?;
    board.remove(Vec::new()).await?;
    board.post(mail([1, 2, 3])).await?;
    assert_eq!(board.take("mail", 1, 0, 50).await?, mail([1]));

    board.remove(mail([1, 1, 2, 77])).await?;
    board.give_back(&offer("mail", 1)).await?;
    assert_eq!(board.take("mail", 5, 100, 500).await?, mail([3]));
    board.remove(mail([3])).await?;
    assert_eq!(board.sizes().await?, BTreeMap::new());

    board.post(mail([3])).await?;
    assert_eq!(board.take("mail", 5, 100, 500).await?, mail([3]));
    Ok(())
}

pub async fn racing_workers_get_different_offers(backend: &Backend) -> PortResult<()> {
    backend.board.post(mail(0..20)).await?;
    let hauls =
        race(backend, |backend, _| async move { backend.board.take("mail", 3, 0, 50).await });
    let hauls = hauls.await?;
    assert!(hauls.iter().all(|haul| haul.len() <= 3));
    let mut taken = hauls.concat();
    taken.sort();
    assert_eq!(taken, mail(0..20));
    Ok(())
}

pub async fn a_long_queue_is_served_past_its_hidden_offers(backend: &Backend) -> PortResult<()> {
    let board = &backend.board;
    board.post(mail(0..260)).await?;
    assert_eq!(board.take("mail", 210, 0, 50).await?, mail(0..210));
    assert_eq!(board.take("mail", 2, 0, 50).await?, mail(210..212));
    board.remove(mail(0..200)).await?;
    assert_eq!(board.sizes().await?, [("mail".into(), 60)].into());
    Ok(())
}
