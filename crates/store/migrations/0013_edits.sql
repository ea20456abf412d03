-- Tells whether an edit has changed the text. NULL for a message that was not meant for us, which an
-- edit may yet address to us.
ALTER TABLE inbox ADD COLUMN digest TEXT DEFAULT '';

-- For a piece, the run id of the first of the pieces that it was joined with.
ALTER TABLE inbox ADD COLUMN first_piece TEXT;

-- For a thread, the run whose prompt quotes its first message.
ALTER TABLE conversations ADD COLUMN first_run TEXT;
UPDATE conversations SET first_run = '';
