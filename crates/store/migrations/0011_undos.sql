-- Where the user's HEAD and stash stood before the turn, and what was found out at its end. Both are JSON.
ALTER TABLE checkpoints ADD COLUMN refs TEXT;
ALTER TABLE checkpoints ADD COLUMN findings TEXT;
-- A JSON list of the files that have been undone.
ALTER TABLE checkpoints ADD COLUMN taken_back TEXT NOT NULL DEFAULT '[]';

-- The undos that a redo can reverse, the next one last.
CREATE TABLE undos (
    serial      INTEGER PRIMARY KEY AUTOINCREMENT,
    session_key TEXT NOT NULL,
    -- The latest of its turns.
    turn        INTEGER NOT NULL REFERENCES checkpoints ON DELETE CASCADE,
    -- A JSON list of what it took back of each turn.
    parts       TEXT NOT NULL,
    -- It is stored before the first file changes.
    is_finished INTEGER NOT NULL
) STRICT;
CREATE INDEX undos_by_session ON undos (session_key);
CREATE INDEX undos_by_turn ON undos (turn);

INSERT INTO undos (session_key, turn, parts, is_finished)
SELECT session_key, turn, json_array(json_object('turn', turn)), TRUE FROM checkpoints AS own
WHERE is_undone AND NOT EXISTS (
    SELECT 1 FROM checkpoints
    WHERE session_key = own.session_key AND turn > own.turn AND before IS NOT NULL AND NOT is_undone
) ORDER BY turn DESC;

-- What an agent has yet to be told about an undo or a redo.
CREATE TABLE undo_notes (
    serial      INTEGER PRIMARY KEY AUTOINCREMENT,
    session_key TEXT NOT NULL,
    turn        INTEGER NOT NULL REFERENCES checkpoints ON DELETE CASCADE,
    undo        INTEGER,
    text        TEXT NOT NULL
) STRICT;
CREATE INDEX undo_notes_by_session ON undo_notes (session_key);
CREATE INDEX undo_notes_by_turn ON undo_notes (turn);

INSERT INTO undo_notes (session_key, turn, undo, text)
SELECT session_key, turn, (SELECT serial FROM undos WHERE turn = checkpoints.turn), note FROM checkpoints
WHERE note IS NOT NULL ORDER BY turn DESC;

ALTER TABLE checkpoints DROP COLUMN note;

-- The count of a turn's changes, which follows its reply as an item of its own.
ALTER TABLE outbox ADD COLUMN counted_turn INTEGER;
CREATE INDEX outbox_counts ON outbox (counted_turn) WHERE counted_turn IS NOT NULL;

DROP TRIGGER message_sent;
CREATE TRIGGER message_sent AFTER UPDATE OF message_id ON outbox
WHEN coalesce(new.turn, new.counted_turn) IS NOT NULL AND new.message_id IS NOT NULL BEGIN
    INSERT OR REPLACE INTO sent_messages VALUES (new.address, new.message_id, coalesce(new.turn, new.counted_turn));
END;
