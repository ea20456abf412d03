//! Looking the database over, and copying it before a repair.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use drover_domain::SessionKey;

use crate::sqlite::columns::Parsed;
use crate::sqlite::open;
use crate::{Error, Store};

pub enum Inspection {
    /// The store can only be read. Its connection is its own, so it holds up no turn.
    Sound(Store),
    /// The database is sound, and is to be upgraded when it is next opened.
    Older,
    /// The database is damaged. This holds the first fault that SQLite found.
    Damaged(String),
}

impl Store {
    pub async fn inspect(path: &Path) -> Result<Inspection, Error> {
        let inspect = async {
            let (connection, is_current) = open::open_to_read(path)?;
            let store = Self::on(connection, path);
            Ok(match store.first_fault().await? {
                Some(fault) => Inspection::Damaged(fault),
                None if is_current => Inspection::Sound(store),
                None => Inspection::Older,
            })
        };
        inspect.await.or_else(|error: Error| error.damage().map(Inspection::Damaged).ok_or(error))
    }

    async fn first_fault(&self) -> Result<Option<String>, Error> {
        self.read(|db| {
            let verdict: String =
                db.query_one("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
            Ok((verdict != "ok").then_some(verdict))
        })
        .await
    }

    /// The keys that conversations are bound to, and that no open session has.
    pub async fn dangling_bindings(&self) -> Result<Vec<SessionKey>, Error> {
        let sql = "SELECT DISTINCT session_key FROM bindings
            WHERE session_key NOT IN (SELECT key FROM sessions WHERE current)";
        self.read(|db| {
            db.prepare(sql)?.query_map([], |row| Ok(row.get::<_, Parsed<_>>(0)?.0))?.collect()
        })
        .await
    }

    /// Ends the bindings to this key, unless a session has taken it since.
    pub async fn drop_dangling_bindings(&self, key: &SessionKey) -> Result<(), Error> {
        let sql = "DELETE FROM bindings WHERE session_key = ?1
            AND NOT EXISTS (SELECT 1 FROM sessions WHERE key = ?1 AND current)";
        let key = key.to_string();
        self.write(move |db| db.execute(sql, [key]).map(drop)).await
    }

    /// Writes a consistent copy to a new file, even while others write.
    pub async fn copy_to(&self, path: &Path) -> Result<(), Error> {
        let created = File::options().write(true).create_new(true).mode(0o600).open(path);
        drop(created.map_err(|error| Error::at(path, error))?);
        let name = path.as_os_str().as_encoded_bytes().to_vec();
        self.read(|db| db.execute("VACUUM INTO CAST(? AS TEXT)", [name]).map(drop)).await?;
        File::open(path).and_then(|copy| copy.sync_all()).map_err(|error| Error::at(path, error))
    }
}

impl Error {
    fn damage(&self) -> Option<String> {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        let Self::Database { source, .. } = self else { return None };
        let code = source.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()?;
        matches!(code, DatabaseCorrupt | NotADatabase).then(|| source.to_string())
    }
}
