-- `account` and `address` columns hold the JSON of those types.

-- Where the outcome goes, and who asked there, if the message came from a chat.
ALTER TABLE turns ADD COLUMN address TEXT;
ALTER TABLE turns ADD COLUMN asker TEXT;
CREATE INDEX turns_from_chats ON turns (session_key) WHERE asker IS NOT NULL;

-- From here on a bound conversation is JSON: a session key, or an address.
UPDATE bindings SET conversation = json_quote(conversation);

-- Every message that a platform has delivered lately, so that none is taken twice.
CREATE TABLE inbox (
    serial  INTEGER PRIMARY KEY,
    run_id  TEXT NOT NULL UNIQUE,
    address TEXT NOT NULL,
    alias   TEXT,
    sender  TEXT NOT NULL,
    -- Cleared in the commit that makes it a turn. Never set for a message that was not let in.
    message TEXT,
    at      INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX inbox_by_alias ON inbox (address, sender, alias) WHERE alias IS NOT NULL;
CREATE INDEX inbox_waiting ON inbox (address) WHERE message IS NOT NULL;

CREATE TABLE outbox (
    serial     INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Unique across databases, for platforms that recognise a repeated send.
    key        TEXT NOT NULL DEFAULT (lower(hex(randomblob(10)))),
    address    TEXT NOT NULL,
    -- What to say: a turn's outcome, or else a letter.
    turn       INTEGER UNIQUE REFERENCES turns,
    letter     TEXT,
    -- Whether a command waits to report how it went, in which case it is tried only briefly.
    awaited    INTEGER NOT NULL,
    -- 'pending', 'sent', 'suppressed', 'failed', 'unknown' or 'discarded'.
    state      TEXT NOT NULL DEFAULT 'pending',
    -- The messages that it was cut into. Fixed before the first is sent.
    parts      TEXT,
    sent       INTEGER NOT NULL DEFAULT 0,
    -- When the next part was first tried, as long as it may have arrived.
    doubt      INTEGER,
    message_id TEXT,
    error      TEXT,
    created_at INTEGER NOT NULL,
    queued_at  INTEGER NOT NULL
) STRICT;
CREATE INDEX outbox_pending ON outbox (address) WHERE state = 'pending';

-- Previews and buttons that are on show, to be taken down after a crash.
CREATE TABLE placards (
    address    TEXT NOT NULL,
    message_id TEXT NOT NULL,
    -- The post that it then becomes. Without one it is deleted.
    epitaph    TEXT,
    PRIMARY KEY (address, message_id)
) STRICT;

-- When each account was first connected, and up to when nothing is missing.
CREATE TABLE links (
    account  TEXT PRIMARY KEY,
    first_at INTEGER NOT NULL,
    heard_at INTEGER NOT NULL
) STRICT;

-- Where people who are let in have written. Some platforms cannot list these.
CREATE TABLE conversations (
    address      TEXT PRIMARY KEY,
    account      TEXT NOT NULL,
    conversation TEXT NOT NULL,
    active_at    INTEGER NOT NULL
) STRICT;

-- Chats that their platform has given a new id.
CREATE TABLE moves (
    address TEXT PRIMARY KEY,
    former  TEXT NOT NULL
) STRICT;

CREATE TABLE pairings (
    account    TEXT NOT NULL,
    sender     TEXT NOT NULL,
    name       TEXT NOT NULL,
    address    TEXT NOT NULL,
    -- Cleared on approval.
    code       TEXT,
    is_owner   INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (account, sender)
) STRICT;
