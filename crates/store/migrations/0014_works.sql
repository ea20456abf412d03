-- For a worktree, how far its work has got: set up, checked, pushed and followed.
CREATE TABLE works (
    worktree TEXT PRIMARY KEY,
    record   TEXT NOT NULL
) STRICT;
