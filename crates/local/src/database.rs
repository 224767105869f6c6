//! One thread owns the connection. All the jobs that wait for it share a transaction, and so a commit.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use npmtail_ports::{PortError, PortResult};
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::schema;

/// A commit, and the waking of threads around it, cost more than most jobs do. So while jobs come from several
/// callers at once, transactions begin at least this far apart. A lone caller never waits.
const GATHERING_TIME: Duration = Duration::from_millis(1);

pub(crate) enum JobError {
    Sql(rusqlite::Error),
    Port(PortError),
}

impl From<rusqlite::Error> for JobError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(error)
    }
}

impl From<PortError> for JobError {
    fn from(error: PortError) -> Self {
        Self::Port(error)
    }
}

impl JobError {
    /// Words the error for the state file at `path`.
    pub fn about(self, path: &Path) -> PortError {
        match self {
            Self::Sql(error) => schema::failure(path, &error),
            Self::Port(error) => error,
        }
    }
}

pub(crate) type JobResult<T> = Result<T, JobError>;

trait Job: Send {
    fn run(&mut self, connection: &Connection) -> JobResult<()>;
    /// It is called only once the job's transaction has ended.
    fn answer(self: Box<Self>, ended: PortResult<()>);
}

struct Call<F, T> {
    work: Option<F>,
    output: Option<T>,
    reply: oneshot::Sender<PortResult<T>>,
}

impl<F: FnOnce(&Connection) -> JobResult<T> + Send, T: Send> Job for Call<F, T> {
    fn run(&mut self, connection: &Connection) -> JobResult<()> {
        self.output = self.work.take().map(|work| work(connection)).transpose()?;
        Ok(())
    }

    fn answer(self: Box<Self>, ended: PortResult<()>) {
        let Self { output, reply, .. } = *self;
        let _ = reply.send(ended.and_then(|()| output.ok_or_else(closed)));
    }
}

enum Order {
    Run { job: Box<dyn Job>, writes: bool },
    Close(oneshot::Sender<()>),
}

pub(crate) fn closed() -> PortError {
    PortError::Fatal("the state file is no longer open".into())
}

#[derive(Clone)]
pub(crate) struct Database {
    orders: mpsc::Sender<Order>,
    pub path: Arc<PathBuf>,
}

impl Database {
    pub fn new(connection: Connection, path: &Path) -> Self {
        let (orders, inbox) = mpsc::channel();
        let path = Arc::new(path.to_owned());
        let thread_path = path.clone();
        std::thread::spawn(move || serve(connection, &inbox, &thread_path));
        Self { orders, path }
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> JobResult<T> + Send + 'static,
    ) -> PortResult<T> {
        self.call(false, work).await
    }

    /// Returns once the work is committed.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> JobResult<T> + Send + 'static,
    ) -> PortResult<T> {
        self.call(true, work).await
    }

    /// Queues a write without waiting for it. It is committed no later than any write that is asked for afterwards.
    pub fn write_in_background(&self, work: impl FnOnce(&Connection) -> JobResult<()> + Send + 'static) {
        let (reply, _) = oneshot::channel();
        let job = Box::new(Call { work: Some(work), output: None, reply });
        let _ = self.orders.send(Order::Run { job, writes: true });
    }

    async fn call<T: Send + 'static>(
        &self,
        writes: bool,
        work: impl FnOnce(&Connection) -> JobResult<T> + Send + 'static,
    ) -> PortResult<T> {
        let (reply, answer) = oneshot::channel();
        let job = Box::new(Call { work: Some(work), output: None, reply });
        self.orders.send(Order::Run { job, writes }).map_err(|_| closed())?;
        answer.await.map_err(|_| closed())?
    }

    /// Moves the write-ahead log into the file, so that the file alone is the whole state.
    pub async fn close(&self) {
        let (reply, done) = oneshot::channel();
        if self.orders.send(Order::Close(reply)).is_ok() {
            let _ = done.await;
        }
    }
}

fn serve(connection: Connection, inbox: &mpsc::Receiver<Order>, path: &Path) {
    let mut closing = None;
    let mut last_shared_transaction: Option<Instant> = None;
    while closing.is_none()
        && let Ok(first) = inbox.recv()
    {
        if let Some(began) = last_shared_transaction {
            std::thread::sleep(GATHERING_TIME.saturating_sub(began.elapsed()));
        }
        let mut jobs = Vec::new();
        let mut any_writes = false;
        for order in std::iter::once(first).chain(inbox.try_iter()) {
            match order {
                Order::Run { job, writes } => {
                    jobs.push(job);
                    any_writes |= writes;
                }
                Order::Close(reply) => closing = Some(reply),
            }
        }
        last_shared_transaction = (jobs.len() > 1).then(Instant::now);
        let ended = transact(&connection, &mut jobs, any_writes).map_err(|error| {
            // SQLite may have rolled back by itself.
            let _ = connection.execute_batch("ROLLBACK");
            if matches!(&error, JobError::Sql(error) if schema::is_damage(error)) {
                let _ = schema::checkpoint_on_close(&connection, false);
            }
            error.about(path)
        });
        for job in jobs {
            job.answer(ended.clone());
        }
    }
    drop(connection);
    drop(closing);
}

fn transact(connection: &Connection, jobs: &mut [Box<dyn Job>], writes: bool) -> JobResult<()> {
    connection.prepare_cached(if writes { "BEGIN IMMEDIATE" } else { "BEGIN" })?.execute([])?;
    jobs.iter_mut().try_for_each(|job| job.run(connection))?;
    connection.prepare_cached("COMMIT")?.execute([])?;
    Ok(())
}
