//! Bytes by key in an SQLite file of limited size, which several processes may share.
//!
//! Whatever it holds can be made again, so nothing here is an error: a damaged entry is missing, a
//! damaged file is replaced, and a file that cannot be used is left alone.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use rusqlite::{Connection, Error, ErrorCode, OptionalExtension, Result, TransactionBehavior};
use xxhash_rust::xxh3::Xxh3;

/// How long to wait for other processes, each of which holds the lock for milliseconds.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Database {
    path: PathBuf,
    /// The most bytes that the file may take.
    limit: u64,
    /// Why reading has been given up, and with it writing.
    unreadable: OnceLock<String>,
    /// Why writing has been given up. What a full disk already holds is still worth reading.
    unwritable: OnceLock<String>,
}

impl Database {
    pub fn new(path: PathBuf, limit: u64) -> Self {
        Self { path, limit, unreadable: OnceLock::new(), unwritable: OnceLock::new() }
    }

    /// Gives `None` for a key whose entry is missing or damaged.
    pub fn get(&self, keys: &[u128]) -> Vec<Option<Vec<u8>>> {
        let read = |connection: &mut Connection| {
            let transaction = connection.transaction()?;
            let mut select =
                transaction.prepare("SELECT checksum, value FROM entries WHERE key = ?")?;
            let value = |&key: &u128| {
                let entry: Option<(i64, Vec<u8>)> =
                    select.query_row([key.to_le_bytes()], |row| row.try_into()).optional()?;
                Ok(entry.filter(|(sum, value)| *sum == checksum(key, value)).map(|entry| entry.1))
            };
            keys.iter().map(value).collect()
        };
        self.attempt(&self.unreadable, read).unwrap_or_else(|| vec![None; keys.len()])
    }

    /// Adds all `entries` or none, and drops the oldest ones that no longer fit.
    pub fn put(&self, entries: &[(u128, Vec<u8>)]) {
        if entries.is_empty() {
            return;
        }
        self.attempt(&self.unwritable, |connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for (key, value) in entries {
                transaction.execute(
                    "REPLACE INTO entries (key, checksum, value) VALUES (?, ?, ?)",
                    (key.to_le_bytes(), checksum(*key, value), value),
                )?;
            }
            let drop_oldest =
                "DELETE FROM entries WHERE number = (SELECT min(number) FROM entries)";
            while used_bytes(&transaction)? > self.limit
                && transaction.execute(drop_oldest, ())? > 0
            {}
            transaction.commit()
        });
    }

    /// Why it has stopped keeping entries, if it has.
    pub fn failure(&self) -> Option<String> {
        let cause = self.unreadable.get().or(self.unwritable.get())?;
        Some(format!("{}: {cause}", self.path.display()))
    }

    /// Does `work` unless there has been a `failure`, and once more on a new file if this one is
    /// damaged.
    fn attempt<T>(
        &self,
        failure: &OnceLock<String>,
        work: impl Fn(&mut Connection) -> Result<T>,
    ) -> Option<T> {
        if self.unreadable.get().or(failure.get()).is_some() {
            return None;
        }
        let attempt = || work(&mut self.connect()?);
        let mut result = attempt();
        if result.as_ref().is_err_and(is_damage) {
            // SQLite itself discards a journal whose database is gone.
            let _ = fs::remove_file(&self.path);
            result = attempt();
        }
        result.map_err(|error| failure.set(error.to_string())).ok()
    }

    /// Each operation has a connection of its own, so the file may be deleted at any time.
    fn connect(&self) -> Result<Connection> {
        // If this fails, so does opening the file.
        let _ = self.path.parent().map(fs::create_dir_all);
        let connection = Connection::open(&self.path)?;
        connection.busy_timeout(PATIENCE)?;
        // The journal stays SQLite's default, since a write-ahead log does not work over NFS. Without
        // syncing, it still undoes a killed process's work, and the checksums cover a power cut.
        connection.execute_batch("PRAGMA synchronous = OFF")?;
        if !connection.table_exists(None::<&str>, "entries")? {
            connection.execute_batch(
                "PRAGMA auto_vacuum = FULL;
                 CREATE TABLE IF NOT EXISTS entries
                     (number INTEGER PRIMARY KEY, key BLOB UNIQUE, checksum INTEGER, value BLOB)",
            )?;
        }
        Ok(connection)
    }
}

/// The checksum covers the key, so that a damaged index cannot hand over another entry's value.
fn checksum(key: u128, value: &[u8]) -> i64 {
    let mut digest = Xxh3::new();
    digest.update(&key.to_le_bytes());
    digest.update(value);
    digest.digest().cast_signed()
}

/// The size that the file will have once its free pages are given back.
fn used_bytes(connection: &Connection) -> Result<u64> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    Ok(((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?).cast_unsigned())
}

/// Whether the fault lies in the file's content, and not in the disk, the rights or the locks.
fn is_damage(error: &Error) -> bool {
    use ErrorCode::{ConstraintViolation, DatabaseCorrupt, NotADatabase, Unknown};
    matches!(
        error.sqlite_error_code(),
        None | Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | Unknown)
    )
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use tempfile::TempDir;

    use super::*;

    fn database(folder: &TempDir, limit: u64) -> Database {
        Database::new(folder.path().join("cache/test.sqlite"), limit)
    }

    fn value(key: u128) -> Vec<u8> {
        vec![key as u8; 10_000]
    }

    fn put(database: &Database, keys: Range<u128>) {
        database.put(&Vec::from_iter(keys.map(|key| (key, value(key)))));
    }

    /// Returns the `keys` that the database holds. A wrong value fails the test.
    fn held(database: &Database, keys: Range<u128>) -> Vec<u128> {
        let values = database.get(&Vec::from_iter(keys.clone()));
        let found = keys.zip(values).filter_map(|(key, found)| Some((key, found?)));
        found.inspect(|(key, found)| assert!(*found == value(*key))).map(|it| it.0).collect()
    }

    #[test]
    fn the_oldest_entries_make_room_and_the_file_keeps_to_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        for (limit, end) in [(300_000, 100), (150_000, 110)] {
            let database = database(&folder, limit);
            (0..end).step_by(10).for_each(|start| put(&database, start..start + 10));
            let held = held(&database, 0..end);
            assert!(held.len() as u64 > limit / 15_000, "{held:?}");
            assert_eq!(held, Vec::from_iter(end - held.len() as u128..end));
            assert!(fs::metadata(&database.path).unwrap().len() <= limit);
        }
    }

    #[test]
    fn damage_anywhere_gives_no_wrong_value_and_is_mended() {
        let folder = tempfile::tempdir().unwrap();
        let database = database(&folder, u64::MAX);
        put(&database, 1..6);
        let whole = fs::read(&database.path).unwrap();
        let mut losses = 0;
        for start in (0..whole.len()).step_by(512) {
            let mut damaged = whole.clone();
            damaged[start..][..512].fill(0xAB);
            fs::write(&database.path, damaged).unwrap();
            losses += usize::from(held(&database, 1..6).len() < 5);
            put(&database, 1..6);
            assert_eq!(held(&database, 1..6).len(), 5, "at {start}: {:?}", database.failure());
        }
        assert!(losses > 90, "{losses}");
    }

    #[test]
    fn writers_at_once_lose_nothing() {
        let folder = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let database = database(&folder, u64::MAX);
                let keys = 20 * writer..20 * (writer + 1);
                scope.spawn(move || keys.for_each(|key| put(&database, key..key + 1)));
            }
        });
        assert_eq!(held(&database(&folder, u64::MAX), 0..80).len(), 80);
    }

    #[test]
    fn what_a_killed_writer_left_half_done_is_undone() {
        let [folder, killed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let database = database(&folder, u64::MAX);
        put(&database, 0..20);
        let before = fs::read(&database.path).unwrap();
        let writer = database.connect().unwrap();
        writer.execute_batch("BEGIN; UPDATE entries SET value = zeroblob(10000)").unwrap();
        writer.cache_flush().unwrap();
        assert!(fs::read(&database.path).unwrap() != before);
        // The copies are what a death at this moment would leave.
        fs::create_dir(killed.path().join("cache")).unwrap();
        for name in ["cache/test.sqlite", "cache/test.sqlite-journal"] {
            fs::copy(folder.path().join(name), killed.path().join(name)).unwrap();
        }
        assert_eq!(held(&self::database(&killed, u64::MAX), 0..20).len(), 20);
    }
}
