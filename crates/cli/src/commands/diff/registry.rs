//! A release and the one before it, from the registry.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::TryStreamExt;
use npmtail_inspect::Verifier;
use npmtail_model::names::{is_addressable, split_spec};
use npmtail_model::packument::{Outline, Packument, Version};
use npmtail_model::signals::History;
use npmtail_npm::{Http, RegistryClient, TarballClient};
use npmtail_ports::{NoMetrics, NpmError, Query, Registry, Tarballs};

use super::{Pair, Reading, Tarball};
use crate::args::{DiffArgs, UrlArgs};
use crate::urls;

pub(super) async fn pair(args: &DiffArgs) -> Result<Pair> {
    let (name, wanted) = split_spec(&args.subject);
    // A file's name must not be sent to the registry as if it were a package's.
    let is_file = wanted.is_none() && [".tgz", ".tar.gz", ".tar"].iter().any(|ending| name.ends_with(ending));
    ensure!(!is_file && is_addressable(name), "give NAME@VERSION, or two tarballs as OLD.tgz NEW.tgz");

    let config = UrlArgs { feed_url: None, registry_url: args.registry_url.clone() }.npm_config(None).await?;
    let registry = config.registry_for(name)?;
    let mut origins = vec![registry.url().clone()];
    for origin in &args.tarball_origin {
        origins.push(urls::parse("--tarball-origin", origin)?);
    }
    let http = Http::new(Arc::new(NoMetrics))?;
    let packument = packument(&RegistryClient::for_endpoint(&http, &registry)?, name).await?;
    let outline = &packument.outline;
    let new = position(outline, name, wanted.unwrap_or("latest"))?;
    let old = match &args.against {
        Some(against) => Some(position(outline, name, against)?),
        None => History::of(&outline.versions).previous(new),
    };
    let indexes = Vec::from_iter([new].into_iter().chain(old));
    let mut versions = packument.decode(&indexes).await.map_err(|problem| anyhow!(problem))?.into_iter();
    let new = versions.next().context("the packument has no manifest")?;

    let client = TarballClient::new(&http.for_endpoint(&registry)?, origins);
    // Each has a task of its own, so that the two are read on two cores.
    let start = |version: Version| {
        let subject = format!("cannot read the tarball of {name}@{}", version.key);
        let download = download(client.clone(), version, args.patch);
        tokio::spawn(async { download.await.context(subject) })
    };
    let old_task = versions.next().map(start);
    let new_tarball = start(new.clone()).await??;
    let old_tarball = match old_task {
        Some(task) => Some(task.await??),
        None => None,
    };
    Ok(Pair { old: old_tarball, new: new_tarball, name: Some(name.to_owned()), manifest: Some(new) })
}

async fn packument(registry: &RegistryClient, name: &str) -> Result<Packument> {
    match registry.packument(name, &Query::default()).await {
        Ok(reply) => reply.packument.context("the registry sent no packument"),
        Err(NpmError::NotFound) => bail!("the registry has no package {name}"),
        Err(error) => Err(error).with_context(|| format!("cannot fetch the packument of {name}")),
    }
}

fn position(outline: &Outline, name: &str, version_or_tag: &str) -> Result<usize> {
    let tagged = || outline.position(outline.dist_tags.as_ref()?.get(version_or_tag)?);
    match outline.position(version_or_tag).or_else(tagged) {
        Some(index) => Ok(index),
        None if outline.only_in_time.iter().any(|key| key == version_or_tag) => {
            bail!("{name}@{version_or_tag} was removed from the registry")
        }
        None => bail!("{name} has no version or tag {version_or_tag}"),
    }
}

async fn download(client: TarballClient, version: Version, keep_bytes: bool) -> Result<Tarball> {
    let url = version.tarball.as_deref().context("its manifest gives no URL")?;
    let mut pieces = client.open(url).await?;
    let verifier = Verifier::new(version.integrity.as_deref(), version.shasum.as_deref());
    let mut reading = Reading::new(verifier, keep_bytes);
    while let Some(piece) = pieces.try_next().await? {
        if !reading.feed(&piece)? {
            break;
        }
    }
    Ok(reading.finish(version.key)?)
}
