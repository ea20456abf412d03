use drover_domain::MessageId;
use drover_domain::chat::{Address, Post};
use rusqlite::params;

use crate::columns::{Json, Parsed};
use crate::{Error, Store};

/// A message that is only true while this process lives: a preview, or a request with its buttons.
#[derive(Debug, Clone)]
pub struct Placard {
    pub address: Address,
    pub id: MessageId,
    /// What it becomes when it is taken down. Without one it is deleted.
    pub epitaph: Option<Post>,
}

impl Store {
    pub async fn add_placard(
        &self,
        Placard { address, id, epitaph }: Placard,
    ) -> Result<(), Error> {
        self.write(move |db| {
            db.prepare_cached(
                "REPLACE INTO placards (address, message_id, epitaph) VALUES (?, ?, ?)",
            )?
            .execute(params![Json(address), id.as_str(), epitaph.map(Json)])
            .map(drop)
        })
        .await
    }

    pub async fn remove_placard(&self, Placard { address, id, .. }: Placard) -> Result<(), Error> {
        self.write(move |db| {
            db.prepare_cached("DELETE FROM placards WHERE address = ? AND message_id = ?")?
                .execute(params![Json(address), id.as_str()])
                .map(drop)
        })
        .await
    }

    pub async fn placards(&self) -> Result<Vec<Placard>, Error> {
        self.read(|db| {
            db.prepare("SELECT address, message_id, epitaph FROM placards")?
                .query_map([], |row| {
                    let (Json(address), Parsed(id), epitaph): (_, _, Option<Json<_>>) =
                        row.try_into()?;
                    Ok(Placard { address, id, epitaph: epitaph.map(|it| it.0) })
                })?
                .collect()
        })
        .await
    }
}
