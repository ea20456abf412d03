CREATE TABLE jobs (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE COLLATE NOCASE,
    record     TEXT NOT NULL,
    -- Copies of the record's fields, by which the timetable finds a job.
    due_at     INTEGER,
    planned_at INTEGER NOT NULL
) STRICT;
CREATE INDEX jobs_by_due ON jobs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX jobs_by_plan ON jobs (planned_at);

CREATE TABLE job_runs (
    serial INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    record TEXT NOT NULL,
    -- What it is to do. It is there until the run has ended.
    spec   TEXT,
    -- When it was recorded, and then when it ended.
    at     INTEGER NOT NULL
) STRICT;
CREATE INDEX job_runs_by_source ON job_runs (source);
CREATE INDEX job_runs_open ON job_runs (source) WHERE spec IS NOT NULL;

-- When something has last happened that no other table shows.
CREATE TABLE moments (
    name TEXT PRIMARY KEY,
    at   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- For a turn that carries another's work on, the run with which that work began.
ALTER TABLE turns ADD COLUMN first_run TEXT;
CREATE INDEX turns_by_first_run ON turns (first_run) WHERE first_run IS NOT NULL;

-- Money is in millionths of a dollar.
ALTER TABLE turns ADD COLUMN cost INTEGER;

-- Sums of turns, which outlast them. The day is that of the machine's zone when a turn ended.
CREATE TABLE spending (
    day            TEXT NOT NULL,
    project        BLOB NOT NULL,
    agent          TEXT NOT NULL,
    job            TEXT NOT NULL,
    turns          INTEGER NOT NULL,
    unpriced_turns INTEGER NOT NULL,
    input          REAL NOT NULL,
    output         REAL NOT NULL,
    cache_read     REAL NOT NULL,
    cache_write    REAL NOT NULL,
    total          REAL NOT NULL,
    cost           REAL NOT NULL,
    PRIMARY KEY (day, project, agent, job)
) STRICT, WITHOUT ROWID;

INSERT INTO spending
SELECT date(ended_at / 1000, 'unixepoch', 'localtime') AS day, cwd,
       iif(turns.agent = 'main', outcome ->> 'harness', turns.agent) AS runner, '', count(*), count(*),
       total(outcome ->> '$.usage.input'), total(outcome ->> '$.usage.output'),
       total(outcome ->> '$.usage.cacheRead'), total(outcome ->> '$.usage.cacheWrite'),
       total(outcome ->> '$.usage.total'), 0
FROM turns JOIN sessions ON sessions.serial = session
WHERE iif(json_valid(outcome), outcome ->> 'harness', NULL) IS NOT NULL AND day IS NOT NULL
GROUP BY day, cwd, runner;

CREATE TABLE usage_windows (
    harness      TEXT NOT NULL,
    name         TEXT NOT NULL,
    used_percent INTEGER NOT NULL,
    resets_at    INTEGER NOT NULL,
    PRIMARY KEY (harness, name)
) STRICT, WITHOUT ROWID;

-- Where an owner has let work go past a budget, how far it may go.
CREATE TABLE raised_budgets (
    budget  TEXT PRIMARY KEY,
    ceiling INTEGER NOT NULL,
    at      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
