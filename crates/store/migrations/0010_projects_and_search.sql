-- The project that a chat has chosen. A NULL folder is the choice of none.
CREATE TABLE chat_projects (
    anchor TEXT PRIMARY KEY,
    folder TEXT
) STRICT;

-- Messages that wait until their chat has chosen a project.
CREATE TABLE unplaced_messages (
    serial  INTEGER PRIMARY KEY,
    anchor  TEXT NOT NULL,
    run_id  TEXT NOT NULL UNIQUE,
    request TEXT NOT NULL,
    message TEXT NOT NULL,
    at      INTEGER NOT NULL
) STRICT;

-- The words of each turn. A rowid is the session's serial times 2^32 plus the turn's, so that a search
-- finds sessions without reading any other table.
CREATE VIRTUAL TABLE turn_words USING fts5(
    message, reply, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2'
);

-- Turns are indexed later, so that none waits for that.
CREATE TABLE unindexed_turns (turn INTEGER PRIMARY KEY) STRICT;

INSERT INTO unindexed_turns SELECT serial FROM turns WHERE outcome IS NOT NULL AND session IS NOT NULL;

CREATE TRIGGER turn_ended AFTER UPDATE OF outcome ON turns
WHEN old.outcome IS NULL AND new.session IS NOT NULL BEGIN
    INSERT OR IGNORE INTO unindexed_turns VALUES (new.serial);
END;

CREATE TRIGGER turn_deleted AFTER DELETE ON turns WHEN old.session IS NOT NULL BEGIN
    DELETE FROM unindexed_turns WHERE turn = old.serial;
    DELETE FROM turn_words WHERE rowid = (old.session << 32) + old.serial;
END;

-- What people have allowed with "always", in one session or, with a NULL session, in the whole folder.
CREATE TABLE grants (
    serial   INTEGER PRIMARY KEY AUTOINCREMENT,
    digest   TEXT NOT NULL,
    session  TEXT,
    folder   TEXT NOT NULL,
    words    TEXT NOT NULL,
    given_by TEXT NOT NULL
) STRICT;

CREATE INDEX grants_by_folder ON grants (folder);

CREATE TRIGGER session_deleted AFTER DELETE ON sessions BEGIN
    DELETE FROM grants WHERE session = old.id;
END;

-- The messages that a turn's outcome was sent as, so that a reply to one finds its session.
CREATE TABLE sent_messages (
    address    TEXT NOT NULL,
    message_id TEXT NOT NULL,
    turn       INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    PRIMARY KEY (address, message_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX sent_messages_by_turn ON sent_messages (turn);

CREATE TRIGGER message_sent AFTER UPDATE OF message_id ON outbox
WHEN new.turn IS NOT NULL AND new.message_id IS NOT NULL BEGIN
    INSERT OR REPLACE INTO sent_messages VALUES (new.address, new.message_id, new.turn);
END;
