-- 'acp' or 'model': the family of the session's harness.
ALTER TABLE sessions ADD COLUMN backend TEXT NOT NULL DEFAULT 'acp';

-- What a runtime has sent its model. Compaction rewrites this, and never the transcript.
CREATE TABLE histories (
    conversation TEXT NOT NULL,
    position     INTEGER NOT NULL,
    record       TEXT NOT NULL,
    PRIMARY KEY (conversation, position)
) STRICT;

CREATE TABLE tasks (
    serial     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    parent     TEXT NOT NULL,
    child      TEXT NOT NULL,
    run_id     TEXT NOT NULL,
    spec       TEXT NOT NULL,
    -- Names the lock file of the process that made it.
    owner      TEXT NOT NULL,
    -- Whether the next gateway takes it over.
    durable    INTEGER NOT NULL,
    -- The request of the turn that tells the parent. Without one it is not told.
    wake       TEXT,
    -- 'open', then 'ended' with its status, 'told' once the parent's turn is admitted, and 'tidy'
    -- once the child's session has been seen to.
    stage      TEXT NOT NULL DEFAULT 'open',
    status     TEXT,
    result     TEXT,
    created_at INTEGER NOT NULL,
    ended_at   INTEGER
) STRICT;
CREATE INDEX tasks_by_parent ON tasks (parent);
CREATE INDEX tasks_by_stage ON tasks (stage);
