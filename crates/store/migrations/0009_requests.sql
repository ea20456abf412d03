-- How many records of the turn's journal its transcript holds.
ALTER TABLE turns ADD COLUMN saved_records INTEGER NOT NULL DEFAULT 0;

-- Approvals and questions that wait for a person. One may outlast its turn.
CREATE TABLE requests (
    id           TEXT PRIMARY KEY,
    turn         INTEGER NOT NULL REFERENCES turns,
    request      TEXT NOT NULL,
    was_reminded INTEGER NOT NULL DEFAULT 0
) STRICT;

-- The run or request that a message shows, so that the next gateway can go on with it.
ALTER TABLE placards ADD COLUMN subject TEXT;
