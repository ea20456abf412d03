-- Whether a folder's own hooks, servers and allow rules may take effect.
CREATE TABLE trust (
    folder     TEXT PRIMARY KEY,
    is_trusted INTEGER NOT NULL,
    decided_by TEXT NOT NULL,
    decided_at INTEGER NOT NULL
) STRICT;

-- Guests shared the main session. A message of theirs that still waits for it must not run there, so
-- it loses its request, and its sender is told to send it again.
UPDATE turns SET request = NULL
WHERE outcome IS NULL AND session IS NULL AND session_key GLOB 'agent:*:main' AND json_valid(request)
    AND request ->> '$.reply_to.asker.kind' = 'direct' AND NOT request ->> '$.sender.isOwner';

-- Nor may the end of a guest's task begin a turn there.
UPDATE tasks SET wake = NULL
WHERE parent GLOB 'agent:*:main' AND json_valid(wake)
    AND wake ->> '$.reply_to.asker.kind' = 'direct' AND NOT wake ->> '$.sender.isOwner';
