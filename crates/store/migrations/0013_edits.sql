-- Tells whether an edit has changed the text. NULL for a message that was not meant for us, which an
-- edit may yet address to us.
ALTER TABLE inbox ADD COLUMN digest TEXT DEFAULT '';

-- For a thread, the run whose prompt quotes its first message.
ALTER TABLE conversations ADD COLUMN first_run TEXT;
UPDATE conversations SET first_run = '';
