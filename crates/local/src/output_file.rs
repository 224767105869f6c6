//! A file that gets each event exactly once, whatever kills the process and however it is rotated.
//!
//! Lines are synced before their ids are committed, along with the file's identity and length. Whatever
//! lies beyond that length was written by a process that died: whole lines count, and a torn one is cut.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use npmtail_core::event::Delivery;
use npmtail_core::ports::{Handover, PortError, PortResult, Sink};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::database::{Database, JobResult};
use crate::state::{note, set_note};
use crate::{State, io_failure};

const NOTE: &str = "output";
const LINE_START: &[u8] = br#"{"id":""#;
const ID_DIGITS: usize = 32;

/// The file as of the last commit.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Mark {
    folder: PathBuf,
    inode: u64,
    length: u64,
    /// Its first bytes, since an inode can be used again and a file can be emptied.
    start: Vec<u8>,
}

struct Line {
    id: Vec<u8>,
    text: String,
    repeat: bool,
}

type Batch = (Vec<Line>, oneshot::Sender<PortResult<()>>);

pub struct OutputFile {
    batches: mpsc::UnboundedSender<Batch>,
}

impl OutputFile {
    /// Creates the file if need be, and reconciles its tail.
    pub async fn open(path: &Path, state: &State) -> PortResult<Self> {
        let path = std::path::absolute(path).map_err(|error| io_failure("find", path, &error))?;
        let database = state.database.clone();
        append(&database, path.clone(), Vec::new()).await?;
        let (batches, mut inbox) = mpsc::unbounded_channel::<Batch>();
        tokio::spawn(async move {
            // All that has gathered meanwhile shares one sync.
            let mut gathered = Vec::new();
            while inbox.recv_many(&mut gathered, usize::MAX).await > 0 {
                let (lines, replies): (Vec<Vec<Line>>, Vec<_>) = gathered.drain(..).unzip();
                let result = append(&database, path.clone(), lines.into_iter().flatten().collect()).await;
                replies.into_iter().for_each(|reply| drop(reply.send(result.clone())));
            }
        });
        Ok(Self { batches })
    }
}

#[async_trait]
impl Sink for OutputFile {
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover {
        let line = |Delivery { event, repeat, .. }: &Delivery| Line {
            id: hex::decode(&event.id).unwrap_or_else(|_| event.id.clone().into_bytes()),
            text: event.to_json() + "\n",
            repeat: *repeat,
        };
        let (reply, answer) = oneshot::channel();
        let _ = self.batches.send((deliveries.iter().map(line).collect(), reply));
        let result = answer
            .await
            .unwrap_or_else(|_| Err(PortError::Fatal("the output file is no longer open".into())));
        Handover::whole(deliveries.len(), result)
    }
}

/// Opens the path anew each time, which is all that rotation needs.
async fn append(database: &Database, path: PathBuf, lines: Vec<Line>) -> PortResult<()> {
    let job = move |sql: &Connection| {
        let failed = |error: io::Error| io_failure("write to the output file", &path, &error);
        let mut file = File::options().create(true).read(true).append(true).open(&path).map_err(failed)?;
        let length = reconcile(sql, &file, &path)?;
        let mut text = String::new();
        for line in lines {
            if note_written(sql, &line.id)? || line.repeat {
                text.push_str(&line.text);
            }
        }
        if let Err(error) = file.write_all(text.as_bytes()).and_then(|()| file.sync_data()) {
            // If this fails too, the next start cuts the torn line.
            let _ = file.set_len(length);
            return Err(failed(error).into());
        }
        let mark = Mark::of(&file, &path).map_err(failed)?;
        Ok(set_note(sql, NOTE, &serde_json::to_string(&mark).unwrap_or_default())?)
    };
    database.write(job).await
}

/// False if it was written before.
fn note_written(sql: &Connection, id: &[u8]) -> rusqlite::Result<bool> {
    Ok(sql.prepare_cached("INSERT OR IGNORE INTO written_events VALUES (?)")?.execute([id])? == 1)
}

impl Mark {
    fn of(file: &File, path: &Path) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let mut start = vec![0; metadata.len().min((LINE_START.len() + ID_DIGITS) as u64) as usize];
        file.read_exact_at(&mut start, 0)?;
        let folder = path.parent().unwrap_or(path).to_owned();
        Ok(Self { folder, inode: metadata.ino(), length: metadata.len(), start })
    }

    fn continues(&self, earlier: &Self) -> bool {
        self.inode == earlier.inode && self.length >= earlier.length && self.start.starts_with(&earlier.start)
    }

    /// The file that was marked, under whatever name it now has in its folder.
    fn find_rotated(&self) -> Option<(File, PathBuf)> {
        let is_it = |metadata: Metadata| {
            metadata.is_file() && metadata.ino() == self.inode && metadata.len() > self.length
        };
        let path =
            self.folder.read_dir().ok()?.flatten().find(|entry| entry.metadata().is_ok_and(is_it))?.path();
        let file = File::options().read(true).append(true).open(&path).ok()?;
        Mark::of(&file, &path).ok()?.continues(self).then_some((file, path))
    }
}

/// Notes the events that are in the file and not in the state. Returns its length, which ends on a whole line.
fn reconcile(sql: &Connection, file: &File, path: &Path) -> JobResult<u64> {
    let failed = |error: io::Error| io_failure("read the output file", path, &error);
    let marked: Option<Mark> = note::<String>(sql, NOTE)?.and_then(|json| serde_json::from_str(&json).ok());
    let now = Mark::of(file, path).map_err(failed)?;
    match marked {
        Some(marked) if now == marked => return Ok(now.length),
        Some(marked) if now.continues(&marked) => absorb(sql, file, path, marked.length, true)?,
        marked => {
            if let Some((marked, (rotated, path))) =
                marked.and_then(|marked| Some((marked.length, marked.find_rotated()?)))
            {
                absorb(sql, &rotated, &path, marked, false)?;
            }
            absorb(sql, file, path, 0, true)?;
            // A new name is durable only once its folder is.
            let _ = File::open(&now.folder).and_then(|folder| folder.sync_all());
        }
    }
    Ok(file.metadata().map_err(failed)?.len())
}

fn absorb(
    sql: &Connection,
    mut file: &File,
    path: &Path,
    mut offset: u64,
    will_append: bool,
) -> JobResult<()> {
    let failed = |error: io::Error| io_failure("reconcile the output file", path, &error);
    file.seek(SeekFrom::Start(offset)).map_err(failed)?;
    let (mut reader, mut line) = (BufReader::new(file), Vec::new());
    loop {
        line.clear();
        offset += reader.by_ref().read_until(b'\n', &mut line).map_err(failed)? as u64;
        if !line.ends_with(b"\n") {
            break;
        }
        let digits = line.strip_prefix(LINE_START).and_then(|rest| rest.get(..ID_DIGITS));
        if let Some(id) = digits.and_then(|digits| hex::decode(digits).ok()) {
            note_written(sql, &id)?;
        }
    }
    if !line.is_empty() && (line.starts_with(LINE_START) || LINE_START.starts_with(&line)) {
        file.set_len(offset - line.len() as u64).map_err(failed)?;
    } else if !line.is_empty() && will_append {
        // Somebody else's text stays, on a line of its own.
        file.write_all(b"\n").map_err(failed)?;
    }
    Ok(file.sync_data().map_err(failed)?)
}
