-- A copy of the outcome's, which a transcript would otherwise have to parse for each of its rows.
ALTER TABLE turns ADD COLUMN changes TEXT;

-- One for each turn in a git workspace that is running, or has changed files.
CREATE TABLE checkpoints (
    turn        INTEGER PRIMARY KEY REFERENCES turns,
    session_key TEXT NOT NULL,
    root        TEXT NOT NULL,
    folder      TEXT NOT NULL,
    -- A JSON list of what the sandbox hid in the checkout.
    hidden      TEXT NOT NULL,
    -- Snapshots. One that failed, or has not been taken yet, is NULL.
    before      TEXT,
    after       TEXT,
    -- Whether `after` was taken some time after the turn, which had been cut off.
    is_late     INTEGER NOT NULL DEFAULT 0,
    is_undone   INTEGER NOT NULL DEFAULT 0,
    -- What the agent has yet to be told about it.
    note        TEXT,
    began_at    INTEGER NOT NULL,
    -- When the turn was last known to be running.
    alive_at    INTEGER NOT NULL
) STRICT;
CREATE INDEX checkpoints_by_session ON checkpoints (session_key);
CREATE INDEX checkpoints_by_root ON checkpoints (root);
