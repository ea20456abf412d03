//! What has been allowed with "always" where a session works. A host or a path is allowed for a whole
//! project, and so also in each of its worktrees.

use std::path::Path;

use drover_domain::{Failure, Opening, Session};
use drover_store::{NewGrant, StoredGrant};

use super::Folders;

impl Folders {
    pub async fn grants(&self, session: &Session) -> Result<Vec<StoredGrant>, Failure> {
        Ok(self.store.grants(session, &self.trust_scope(&session.cwd)).await?)
    }

    pub async fn openings(&self, session: &Session) -> Result<Vec<Opening>, Failure> {
        Ok(self.grants(session).await?.iter().filter_map(|it| Opening::of(&it.id)).collect())
    }

    pub async fn open(&self, folder: &Path, opening: &Opening, by: String) -> Result<(), Failure> {
        let folder = self.trust_scope(folder).to_string_lossy().into_owned();
        let words = opening.to_string();
        let grant = NewGrant { id: opening.id(), session: None, folder, words, by };
        Ok(self.store.add_grant(grant).await?)
    }
}
