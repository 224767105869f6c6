//! The `version.locked` event of one new lock.

use super::NewLock;
use npmtail_model::event::{Body, Event, Published, Publishing};
use npmtail_model::packument::{Packument, Version};
use npmtail_model::signals::{Comparison, History, Release, Signal, compare, placeholder};

/// The event has `signals: null` if there is no packument, or if the packument lacks the version.
pub(super) async fn event_of(lock: &NewLock, packument: Option<&Packument>) -> Result<Event, String> {
    let release = match packument {
        Some(packument) => release_of(lock, packument).await?,
        None => None,
    };
    let publishing = release.as_ref().map(|release| Publishing::of(&release.version));
    let body = |comparison| Body::Locked {
        file: lock.file.clone(),
        release: Box::new(Published { publishing, comparison: Some(comparison), ..Published::default() }),
    };
    let occurrence = format!("{} {}", lock.time.millis(), lock.file);
    let event = match release {
        Some(release) => Event::about(body(release.comparison), &lock.name, release.version, &occurrence),
        None => {
            let unknown = Comparison {
                previous: lock.previous.clone(),
                placeholder: placeholder(&lock.version),
                ..Comparison::default()
            };
            Event::of(body(unknown), &lock.name, Some(&lock.version), &occurrence)
        }
    };
    Ok(Event { time: Some(lock.time.to_string()), ..event })
}

async fn release_of(lock: &NewLock, packument: &Packument) -> Result<Option<Release>, String> {
    let outline = &packument.outline;
    let Some(index) = outline.position(&lock.version) else { return Ok(None) };
    let mut release = History::of(&outline.versions).releases(packument, &[index]).await?.remove(0);
    let old = match lock.previous.as_deref().map(|key| outline.position(key)) {
        None => None,
        Some(Some(old)) => packument.decode(&[old]).await?.pop(),
        // npm has removed what the file locked before, so the release's own predecessor has to stand in.
        Some(None) => return Ok(Some(release)),
    };
    release.comparison = beside(&release, old.as_ref());
    Ok(Some(release))
}

/// A new publisher and a long silence are facts of the release itself, whatever the file locked before.
fn beside(release: &Release, old: Option<&Version>) -> Comparison {
    let mut comparison = compare(&release.version, old, &[]);
    if let (Some(signals), Some(changes), Some(own)) =
        (&mut comparison.signals, &mut comparison.changes, &release.comparison.changes)
    {
        changes.publisher.clone_from(&own.publisher);
        changes.published.clone_from(&own.published);
        signals.extend(own.publisher.is_some().then_some(Signal::NewPublisher));
        signals.extend(own.published.is_some().then_some(Signal::Dormant));
        signals.sort_by_key(|signal| signal.name());
    }
    comparison
}
