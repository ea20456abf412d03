-- Whether a folder's own hooks, servers and allow rules may take effect.
CREATE TABLE trust (
    folder     TEXT PRIMARY KEY,
    is_trusted INTEGER NOT NULL,
    decided_by TEXT NOT NULL,
    decided_at INTEGER NOT NULL
) STRICT;
