-- The messages of each transcript in order, so that a page is found without reading what is around it.
-- Triggers keep this table, since an older Drover that is still running writes only the transcript.
--
-- A position is 4 times the serial of a transcript row, plus what the message shows of that row:
--   0  its entry. A reply that was saved in several rows has one message, at the first of them.
--   1  the result of its tool call.
--   2  the changes to files of the turn whose last row it is.
--   3  its command or notice, if that belongs to no turn. Such a row's slot holds the note's id.
CREATE TABLE transcript_messages (
    session  INTEGER NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (session, position)
) STRICT, WITHOUT ROWID;

ALTER TABLE sessions ADD COLUMN message_count INTEGER NOT NULL DEFAULT 0;

CREATE UNIQUE INDEX transcript_notes_by_id ON transcript (slot) WHERE turn IS NULL AND slot IS NOT NULL;
CREATE INDEX transcript_notes_by_age ON transcript (at) WHERE turn IS NULL AND slot IS NOT NULL;
CREATE INDEX outbox_undelivered ON outbox (serial) WHERE state IN ('pending', 'failed', 'unknown');

-- The messages of each row, but for changes.
CREATE VIEW messages_of_rows AS
SELECT serial, session, serial * 4 + iif(turn IS NULL AND slot IS NOT NULL, 3, 0) AS position
FROM transcript AS own
WHERE CASE WHEN slot IS NULL AND entry GLOB '{"type":"assistant"*' THEN NOT coalesce((
    SELECT iif(slot IS NULL, entry GLOB '{"type":"assistant"*', FALSE) FROM transcript
    WHERE turn = own.turn AND serial < own.serial ORDER BY serial DESC LIMIT 1
), FALSE) ELSE TRUE END
UNION ALL
SELECT serial, session, serial * 4 + 1 FROM transcript
WHERE CASE WHEN turn IS NOT NULL AND slot GLOB 'tool:*' AND json_valid(entry)
    THEN entry ->> 'status' NOT IN ('pending', 'running') END;

INSERT INTO transcript_messages SELECT session, position FROM messages_of_rows;
INSERT INTO transcript_messages
SELECT transcript.session, transcript.serial * 4 + 2 FROM turns
JOIN transcript ON transcript.serial = (SELECT max(serial) FROM transcript WHERE turn = turns.serial)
WHERE changes IS NOT NULL;
UPDATE sessions SET message_count = (SELECT count(*) FROM transcript_messages WHERE session = sessions.serial);

CREATE TRIGGER transcript_row_added AFTER INSERT ON transcript BEGIN
    INSERT INTO transcript_messages SELECT session, position FROM messages_of_rows WHERE serial = new.serial;
END;

CREATE TRIGGER transcript_row_replaced AFTER UPDATE OF entry ON transcript BEGIN
    DELETE FROM transcript_messages WHERE session = new.session AND position = new.serial * 4 + 1;
    INSERT INTO transcript_messages
    SELECT session, position FROM messages_of_rows WHERE serial = new.serial AND position % 4 = 1;
END;

CREATE TRIGGER transcript_row_deleted AFTER DELETE ON transcript BEGIN
    DELETE FROM transcript_messages
    WHERE session = old.session AND position BETWEEN old.serial * 4 AND old.serial * 4 + 3;
END;

CREATE TRIGGER turn_changed_files AFTER UPDATE OF changes ON turns
WHEN old.changes IS NULL AND new.changes IS NOT NULL BEGIN
    INSERT INTO transcript_messages
    SELECT session, serial * 4 + 2 FROM transcript WHERE turn = new.serial ORDER BY serial DESC LIMIT 1;
END;

CREATE TRIGGER message_added AFTER INSERT ON transcript_messages BEGIN
    UPDATE sessions SET message_count = message_count + 1 WHERE serial = new.session;
END;

CREATE TRIGGER message_deleted AFTER DELETE ON transcript_messages BEGIN
    UPDATE sessions SET message_count = message_count - 1 WHERE serial = old.session;
END;
