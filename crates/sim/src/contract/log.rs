use std::sync::Arc;

use npmtail_log::{Append, EventLog, Filter, LogError, Logged, Query, Start};
use npmtail_model::event::{Delivery, Event, EventKind, Publishing};
use npmtail_model::filters::PublisherFilter;
use npmtail_model::packument::Version;
use npmtail_model::signals::{Comparison, Signal};

use super::ODD_TEXTS;

type Passes = fn(&Event) -> bool;

fn numbered(number: usize) -> Event {
    let names = ["@acme/a", "@acme/b", "@acmes/a", "widget", "widgets"];
    let name = names.iter().chain(&ODD_TEXTS).cycle().nth(number % 11).unwrap();
    let kind =
        if number.is_multiple_of(4) { EventKind::VersionUnpublished } else { EventKind::VersionPublished };
    let mut event = Event::new(kind, name, Some(&number.to_string()), "");
    if let Some(release) = event.release_mut() {
        let with = |signals| Some(Comparison { signals, ..Comparison::default() });
        release.comparison = match number % 7 {
            0 => with(Some(vec![Signal::InstallScript, Signal::Dormant])),
            // The manifest cannot be read.
            1 => with(None),
            // Signals are off, as under the hub's profile.
            2 => None,
            3 => with(Some(vec![Signal::TrustDrop])),
            _ => with(Some(Vec::new())),
        };
    }
    event
}

async fn read_all(log: &dyn EventLog, mut query: Query) -> Vec<String> {
    let mut lines = Vec::new();
    loop {
        let page = log.read(&query).await.unwrap();
        assert!(page.events.len() <= query.limit);
        lines.extend(page.events.into_iter().map(|event| event.json));
        if !page.more {
            assert_eq!(page.next, 2500, "it ends past all that the filter left out");
            return lines;
        }
        query.start = Start::After(page.next);
    }
}

/// Newest first. It also returns how many pages that took.
async fn read_backwards(log: &dyn EventLog, filter: &Filter, limit: usize) -> (Vec<Logged>, usize) {
    let mut query = Query { before: Some(u64::MAX), filter: filter.clone(), limit, ..Query::default() };
    let mut events = Vec::new();
    let mut pages = 0;
    loop {
        let page = log.read(&query).await.unwrap();
        events.extend(page.events);
        pages += 1;
        if !page.more {
            return (events, pages);
        }
        query.before = Some(page.next);
    }
}

/// Matches lie further apart than one page can scan, so only an index finds them all in one page.
pub async fn rare_events(log: &(impl Append + EventLog)) {
    const EVENTS: usize = 60_000;
    let event = |offset: usize| match offset {
        3 | 30_001 => Event::new(EventKind::VersionUnpublished, "@rare/night", Some(&offset.to_string()), ""),
        5 | 30_002 => Event { name: "nightly".into(), publisher: Some("Ann".into()), ..numbered(7) },
        7 | 30_003 => {
            let trusted_publisher_id = Some(format!("oidc:CI-{offset}"));
            let version = Version { trusted_publisher: true, trusted_publisher_id, ..Version::default() };
            let mut event = Event { name: "trusted".into(), ..numbered(5) };
            event.release_mut().unwrap().publishing = Some(Publishing::of(&version));
            event
        }
        // There are more of these than are looked up at a time.
        2001..=4500 => Event { name: format!("@dense/{}", offset % 3), ..numbered(5) },
        _ => Event { name: "common".into(), ..numbered(5) },
    };
    let redelivery = |offset| Delivery { repeat: true, ..event(offset).into() };
    log.append(&Vec::from_iter((1..=EVENTS).map(redelivery))).await.unwrap();

    let glob = |glob: &str| Filter::new(&[glob.to_owned()], &[], &[]);
    let by = |name: &str| {
        Filter::default()
            .published_by(PublisherFilter { only: vec![name.parse().unwrap()], unless: Vec::new() })
    };
    let ours = Some(Arc::new(["nightly".to_owned()].into()));
    let cases = [
        (glob("@rare/*"), vec![3, 30_001]),
        (glob("*night*"), vec![3, 5, 30_001, 30_002]),
        (glob("*night*").among(ours), vec![5, 30_002]),
        (by("aNN"), vec![5, 30_002]),
        (by("trusted-publisher"), vec![7, 30_003]),
        (by("trusted-publisher:ci-7"), vec![7]),
        (glob("*absent*"), vec![]),
        (Filter::new(&[], &[EventKind::VersionUnpublished], &[]), vec![3, 30_001]),
        (Filter::new(&["*n*".into()], &[], &[Signal::InstallScript]), vec![5, 30_002]),
        (glob("@dense/*"), Vec::from_iter(2001..=4500)),
        (glob("*dense*"), Vec::from_iter(2001..=4500)),
    ];
    for (filter, expected) in cases {
        let (events, pages) = read_backwards(log, &filter, 1000).await;
        assert!(events.iter().rev().map(|event| event.offset).eq(expected.iter().copied()));
        assert_eq!(pages, 1 + expected.len() / 1000);
        let page = log.read(&Query { filter, ..Query::default() }).await.unwrap();
        assert!(page.events.iter().map(|event| event.offset).eq(expected.iter().copied().take(1000)));
        assert_eq!(page.more, expected.len() > 1000);
    }
}

pub async fn event_log(log: &(impl Append + EventLog)) {
    let empty = log.read(&Query::default()).await.unwrap();
    assert_eq!((empty.events.len(), empty.next, empty.more), (0, 0, false));
    let deliveries: Vec<Delivery> = (1..=2500).map(|number| numbered(number).into()).collect();
    assert_eq!(log.append(&deliveries[..2]).await, Ok(vec![1, 2]));
    assert_eq!(log.append(&deliveries).await, Ok((1..=2500).collect()), "an id is logged once");

    let globs =
        |globs: &[&str]| Filter::new(&Vec::from_iter(globs.iter().map(ToString::to_string)), &[], &[]);
    let cases: [(Filter, Passes); 7] = [
        (Filter::default(), |_| true),
        (globs(&["widget"]), |event| event.name == "widget"),
        (globs(&["absent"]), |_| false),
        (globs(&["widget*"]), |event| event.name.starts_with("widget")),
        (globs(&["@acme/*", "@acme/a", "@acmes/*", "widget", "é中😀"]), |event| {
            event.name.starts_with("@acme") || ["widget", "é中😀"].contains(&&*event.name)
        }),
        (Filter::new(&[], &[EventKind::VersionUnpublished], &[]), |event| event.release().is_none()),
        (Filter::new(&["widget".into()], &[], &[Signal::Dormant, Signal::SizeJump]), |event| {
            let number: usize = event.version.as_ref().unwrap().parse().unwrap();
            event.name == "widget" && event.release().is_some() && number % 7 <= 2
        }),
    ];
    for (filter, passes) in cases {
        let all = (1..=2500).map(|number| Event { offset: Some(number as u64), ..numbered(number) });
        let expected: Vec<String> = all.filter(passes).map(|event| event.to_json()).collect();
        for limit in [97, 1000] {
            assert!(
                read_all(log, Query { filter: filter.clone(), limit, ..Query::default() }).await == expected
            );
            let (events, _) = read_backwards(log, &filter, limit).await;
            assert!(events.iter().rev().map(|event| &event.json).eq(&expected));
        }
    }

    let from = |start| Query { start, ..Query::default() };
    let beyond = log.read(&from(Start::After(2501))).await;
    assert!(matches!(beyond, Err(LogError::Gone { message, .. }) if message.contains("1 to 2500")));
    assert_eq!(log.read(&from(Start::Newest)).await.unwrap().next, 2500);
    let again = [Delivery { repeat: true, ..deliveries[0].clone() }];
    let (_, appended) = tokio::join!(log.wait_beyond(2500), log.append(&again));
    assert_eq!(appended, Ok(vec![2501]), "a redelivery is logged again");
}
