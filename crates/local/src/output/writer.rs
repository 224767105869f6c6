//! Lines are synced before the consumer's cursor is committed, along with the file's identity and length.
//! Whatever lies beyond that length was written by a process that died: whole lines count, and a torn one is cut.
//!
//! The table `written` holds only such lines, and each only until the consumer has passed its event.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use npmtail_log::{Cursor, FOLLOW, Format};
use npmtail_ports::PortResult;
use rusqlite::{Connection, OptionalExtension};
use tokio::runtime::Handle;

use super::mark::{Key, Mark, Tail};
use super::save_overdue_events;
use crate::database::JobResult;
use crate::log::{save_cursor, signed};
use crate::state::{note, set_note};
use crate::{SqliteCursorStore, io_failure};

pub(super) struct Line {
    pub text: String,
    /// Its id may be in the file already, for an earlier event.
    pub repeat: bool,
}

/// What is committed along with the file's new length.
pub(super) enum Progress {
    Reached(Cursor),
    OverdueEventsWritten,
}

/// The id and the position of a row of `written`.
type WrittenRow = (Vec<u8>, i64);

/// It blocks, on a thread of its own, so that a slow disk under the file does not hold up the state.
pub(super) struct Writer {
    pub cursor_store: Arc<SqliteCursorStore>,
    pub path: PathBuf,
    pub format: Format,
    pub runtime: Handle,
    /// What the state holds, once it has been read.
    pub mark: Option<Mark>,
}

fn mark_key(consumer: &str) -> String {
    if consumer == FOLLOW { "output".into() } else { format!("output:{consumer}") }
}

pub(super) fn stored_mark(sql: &Connection, consumer: &str) -> rusqlite::Result<Option<Mark>> {
    Ok(note::<String>(sql, &mark_key(consumer))?.and_then(|json| serde_json::from_str(&json).ok()))
}

pub(crate) fn forget(sql: &Connection, consumer: &str) -> rusqlite::Result<()> {
    sql.execute("DELETE FROM written WHERE consumer = ?", [consumer])?;
    sql.execute("DELETE FROM notes WHERE key = ?", [mark_key(consumer)]).map(drop)
}

fn note_written(sql: &Connection, consumer: &str, keys: &[Key]) -> rusqlite::Result<()> {
    let mut insert = sql.prepare_cached("INSERT OR IGNORE INTO written VALUES (?, ?, ?)")?;
    keys.iter()
        .try_for_each(|key| insert.execute((consumer, &key.id, key.offset.map_or(0, signed))).map(drop))
}

/// Finds the row which shows that the file has this line already. After a restore, an event comes again under
/// another offset, so the offset must match only for a redelivery.
fn find_written(sql: &Connection, consumer: &str, line: &Line) -> rusqlite::Result<Option<WrittenRow>> {
    let key = Key::of(&line.text);
    let position = key.offset.filter(|_| line.repeat).map(signed);
    let select =
        "SELECT id, position FROM written WHERE consumer = ?1 AND id = ?2 AND (?3 IS NULL OR position = ?3)
                  ORDER BY position";
    sql.prepare_cached(select)?.query_row((consumer, &key.id, position), |row| row.try_into()).optional()
}

impl Writer {
    /// Opens the path anew each time, which is all that rotation needs.
    pub fn append(&mut self, lines: Vec<Line>, progress: Option<Progress>) -> PortResult<()> {
        let path = self.path.clone();
        let failed = |error: io::Error| io_failure("write to the output file", &path, &error);
        let mut file = File::options().create(true).read(true).append(true).open(&path).map_err(failed)?;
        let length = self.reconcile(&file)?;
        let (text, passed) = self.unwritten(lines)?;
        if !text.is_empty()
            && let Err(error) = file.write_all(text.as_bytes()).and_then(|()| file.sync_data())
        {
            // If this fails too, the next start cuts the torn line.
            let _ = file.set_len(length);
            return Err(failed(error));
        }
        self.commit(Mark::of(&file, &path).map_err(failed)?, passed, progress)
    }

    fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &str) -> JobResult<T> + Send + 'static,
    ) -> PortResult<T> {
        let name = self.cursor_store.name.clone();
        self.runtime.block_on(self.cursor_store.database.read(move |sql| work(sql, &name)))
    }

    fn write(
        &self,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<()> + Send + 'static,
    ) -> PortResult<()> {
        let name = self.cursor_store.name.clone();
        self.runtime.block_on(self.cursor_store.database.write(move |sql| Ok(work(sql, &name)?)))
    }

    /// Returns the text to write, and the rows of the lines that the file has already.
    fn unwritten(&self, lines: Vec<Line>) -> PortResult<(String, Vec<WrittenRow>)> {
        self.read(move |sql, name| {
            let mut text = String::with_capacity(lines.iter().map(|line| line.text.len()).sum());
            let mut passed = Vec::new();
            // There are such rows only after a crash or a restore.
            let has_rows = sql.prepare_cached("SELECT 1 FROM written WHERE consumer = ?")?.exists([name])?;
            for line in lines {
                let found = if has_rows { find_written(sql, name, &line)? } else { None };
                match found {
                    Some(row) => passed.push(row),
                    None => text.push_str(&line.text),
                }
            }
            Ok((text, passed))
        })
    }

    fn commit(&mut self, mark: Mark, passed: Vec<WrittenRow>, progress: Option<Progress>) -> PortResult<()> {
        let json = serde_json::to_string(&mark).unwrap_or_default();
        self.mark = None;
        self.write(move |sql, name| {
            for (id, position) in passed {
                let delete = "DELETE FROM written WHERE consumer = ? AND id = ? AND position = ?";
                sql.prepare_cached(delete)?.execute((name, id, position))?;
            }
            match progress {
                Some(Progress::Reached(cursor)) => save_cursor(sql, name, &cursor)?,
                Some(Progress::OverdueEventsWritten) => save_overdue_events(sql, name, &[])?,
                None => {}
            }
            set_note(sql, &mark_key(name), &json)
        })?;
        self.mark = Some(mark);
        Ok(())
    }

    /// Notes the lines that are in the file and not in the state. Returns its length.
    fn reconcile(&mut self, file: &File) -> PortResult<u64> {
        let path = self.path.clone();
        let failed = |error: io::Error| io_failure("read the output file", &path, &error);
        let marked = match self.mark.clone() {
            None => self.read(|sql, name| Ok(stored_mark(sql, name)?))?,
            marked => marked,
        };
        let now = Mark::of(file, &path).map_err(failed)?;
        let note_lines =
            |tail: Tail| tail.reconcile(|keys| self.write(move |sql, name| note_written(sql, name, &keys)));
        let is_text = self.format != Format::Json;
        match marked {
            Some(marked) if now == marked => return Ok(now.length),
            Some(marked) if now.continues(&marked) => {
                note_lines(Tail { file, path: &path, from: marked.length, is_text, follows_commit: true })?;
            }
            marked => {
                if let Some(marked) = marked
                    && let Some((file, path)) = marked.find_rotated()
                {
                    note_lines(Tail {
                        file: &file,
                        path: &path,
                        from: marked.length,
                        is_text,
                        follows_commit: true,
                    })?;
                }
                note_lines(Tail { file, path: &path, from: 0, is_text, follows_commit: false })?;
                // A new name is durable only once its folder is.
                let _ = File::open(&now.folder).and_then(|folder| folder.sync_all());
            }
        }
        // Before any line goes in, so that the file is found even if it is rotated after a crash.
        let mark = Mark::of(file, &path).map_err(failed)?;
        let length = mark.length;
        self.commit(mark, Vec::new(), None).map(|()| length)
    }
}
