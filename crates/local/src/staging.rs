//! Tarballs into a folder, as `NAME/VERSION.tgz`.

use std::fs::{File, Permissions};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use npmtail_core::event::Event;
use npmtail_core::names::digest;
use npmtail_core::ports::{Placed, PortError, PortResult, Staging, Upload};
use rustix::fs::{AtFlags, CWD, linkat};
use tokio::io::AsyncWriteExt;

use crate::io_failure;

/// File systems allow 255 bytes.
const LONGEST_PART: usize = 200;

pub struct StageDir {
    folder: PathBuf,
}

impl StageDir {
    /// Creates the folder if need be, and checks that it can be written.
    pub fn open(folder: &Path) -> PortResult<Self> {
        let prepare = || {
            std::fs::create_dir_all(folder)?;
            tempfile::tempfile_in(folder)?;
            std::path::absolute(folder)
        };
        Ok(Self { folder: prepare().map_err(|error| failure(folder, &error))? })
    }
}

fn failure(path: &Path, error: &io::Error) -> PortError {
    io_failure("stage a tarball in", path, error)
}

/// One path component, which differs from every other text's even where case is folded.
fn component(text: &str) -> String {
    let mut part = String::new();
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' | b'@' | b'+' => part.push(byte.into()),
            b'.' | b'-' if index > 0 => part.push(byte.into()),
            _ => part += &format!("%{byte:02X}"),
        }
    }
    if part.is_empty() || part.len() > LONGEST_PART {
        part.truncate(LONGEST_PART - 33);
        part = format!("{part}~{}", hex::encode(&digest(&[text])[..16]));
    }
    part
}

#[async_trait]
impl Staging for StageDir {
    async fn begin(&self, event: &Event) -> PortResult<Box<dyn Upload>> {
        let version = component(event.version.as_deref().unwrap_or_default());
        let target = self.folder.join(component(&event.name)).join(version + ".tgz");
        // It has no name until it is whole, so not even a kill leaves part of it behind.
        let file = tempfile::tempfile_in(&self.folder).map_err(|error| failure(&self.folder, &error))?;
        Ok(Box::new(NamelessFile { file: file.into(), target }))
    }
}

struct NamelessFile {
    file: tokio::fs::File,
    target: PathBuf,
}

#[async_trait]
impl Upload for NamelessFile {
    async fn write(&mut self, piece: Bytes) -> PortResult<()> {
        self.file.write_all(&piece).await.map_err(|error| failure(&self.target, &error))
    }

    async fn commit(self: Box<Self>) -> PortResult<Placed> {
        let Self { mut file, target } = *self;
        let location = target.display().to_string();
        file.flush().await.map_err(|error| failure(&target, &error))?;
        let file = file.into_std().await;
        let place = move || give_name(file, &target).map_err(|error| failure(&target, &error));
        tokio::task::spawn_blocking(place)
            .await
            .map_err(|error| PortError::Transient(error.to_string()))??;
        Ok(Placed { location, digest: None })
    }

    async fn abort(self: Box<Self>) {}
}

fn give_name(mut file: File, target: &Path) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    std::fs::create_dir_all(folder)?;
    file.set_permissions(Permissions::from_mode(0o644))?;
    file.sync_all()?;
    let descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
    if linkat(CWD, &descriptor, CWD, target, AtFlags::SYMLINK_FOLLOW).is_err() {
        // The target exists, or this system cannot name such a file: copy it under a hidden name.
        let mut copy =
            tempfile::Builder::new().permissions(file.metadata()?.permissions()).tempfile_in(folder)?;
        file.rewind()?;
        io::copy(&mut file, copy.as_file_mut())?;
        copy.as_file().sync_all()?;
        copy.persist(target)?;
    }
    folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
}

#[cfg(test)]
mod tests {
    use super::component;

    #[test]
    fn a_component_is_plain_where_it_can_be_and_never_a_path() {
        assert_eq!(component("left-pad"), "left-pad");
        assert_eq!(component("@acme/Widget"), "@acme%2F%57idget");
        assert_eq!(component("../x"), "%2E.%2Fx");
        assert_eq!(component("-rf"), "%2Drf");
        assert_eq!(component(&"n".repeat(999)).len(), 200);
    }
}
