-- The first turn whose end nobody has seen.
ALTER TABLE sessions ADD COLUMN unread_turn INTEGER;
CREATE INDEX sessions_unread ON sessions (updated_at) WHERE unread_turn IS NOT NULL;

CREATE TABLE push_subscriptions (
    device       TEXT PRIMARY KEY,
    subscription TEXT NOT NULL,
    created_at   INTEGER NOT NULL
) STRICT;

-- What each device has been told. It is owed every other open request and unread turn.
CREATE TABLE notifications (
    device  TEXT NOT NULL REFERENCES push_subscriptions ON DELETE CASCADE,
        subject TEXT NOT NULL,
    at      INTEGER NOT NULL,
    PRIMARY KEY (device, subject)
) STRICT, WITHOUT ROWID;

CREATE INDEX outbox_with_errors ON outbox (state) WHERE error IS NOT NULL;
