-- Times are milliseconds since the Unix epoch.

CREATE TABLE sessions (
    serial     INTEGER PRIMARY KEY,
    key        TEXT NOT NULL,
    id         TEXT NOT NULL,
    -- Starting afresh sets this to 0 and adds a row, so that the old transcript stays readable.
    current    INTEGER NOT NULL DEFAULT 1,
    agent      TEXT NOT NULL,
    harness    TEXT NOT NULL,
    cwd        BLOB NOT NULL,
    native_id  TEXT,
    answered   INTEGER NOT NULL,
    model      TEXT,
    options    TEXT NOT NULL,
    settings   TEXT NOT NULL,
    tokens     INTEGER NOT NULL DEFAULT 0,
    -- 'new', 'running', 'closed', or how the last turn ended.
    status     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX sessions_by_key ON sessions (key) WHERE current;
CREATE INDEX sessions_by_id ON sessions (id);
CREATE INDEX sessions_by_age ON sessions (updated_at) WHERE current;
CREATE INDEX sessions_by_label ON sessions (lower(settings ->> 'label')) WHERE current;

CREATE TABLE turns (
    serial      INTEGER PRIMARY KEY,
    run_id      TEXT NOT NULL UNIQUE,
    session_key TEXT NOT NULL,
    agent       TEXT NOT NULL,
    -- Names the lock file of the process that runs the turn.
    owner       TEXT NOT NULL,
    message     TEXT NOT NULL,
    -- The rest of the request, if a gateway is to run the turn after its owner has died.
    request     TEXT,
    -- Set in the commit that comes before the prompt is sent. From then on it may have had effects.
    session     INTEGER REFERENCES sessions,
    -- Set once, when the turn ends.
    outcome     TEXT,
    admitted_at INTEGER NOT NULL,
    ended_at    INTEGER
) STRICT;
CREATE INDEX turns_unfinished ON turns (owner) WHERE outcome IS NULL;

CREATE TABLE transcript (
    serial  INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions,
    turn    INTEGER REFERENCES turns,
    -- Set for an entry that later ones of the same turn replace: a tool call, or the plan.
    slot    TEXT,
    entry   TEXT NOT NULL,
    at      INTEGER NOT NULL
) STRICT;
CREATE INDEX transcript_by_session ON transcript (session);
CREATE UNIQUE INDEX transcript_by_slot ON transcript (turn, slot) WHERE slot IS NOT NULL;

-- A conversation whose messages go to another session.
CREATE TABLE bindings (
    conversation TEXT PRIMARY KEY,
    session_key  TEXT NOT NULL,
    owner        TEXT NOT NULL,
    created_at   INTEGER NOT NULL
) STRICT;
CREATE INDEX bindings_by_session ON bindings (session_key);

-- What people decided on requests that belong to no turn. A turn's are in its transcript.
CREATE TABLE decisions (
    id      TEXT PRIMARY KEY,
    request TEXT NOT NULL,
    answer  TEXT NOT NULL,
    at      INTEGER NOT NULL
) STRICT;
