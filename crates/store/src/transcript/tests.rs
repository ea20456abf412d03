use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use drover_domain::{Position, ToolCall, ToolStatus};
use jiff::Timestamp;
use tempfile::TempDir;

use super::*;
use crate::sqlite::open;

const SESSION: SessionRow = SessionRow(1);
const NEWEST: PageStart = PageStart::Newest { skipped: 0 };

/// A database of this format with one session.
fn database(version: usize) -> (TempDir, Connection) {
    let folder = tempfile::tempdir().unwrap();
    let db = open::create_older(&folder.path().join("db"), version);
    db.execute_batch(
        "PRAGMA synchronous = OFF;
         INSERT INTO sessions (key, id, agent, harness, cwd, answered, options, settings, status, created_at, updated_at)
         VALUES ('agent:a:main', 's', 'a', 'a', x'', 1, '{}', '{}', 'ok', 0, 0)",
    )
    .unwrap();
    (folder, db)
}

fn store(folder: &TempDir) -> Store {
    Store::open(&folder.path().join("db")).unwrap()
}

fn begin_turn(db: &Connection, text: &str) -> TurnRow {
    let sql = "INSERT INTO turns (run_id, session_key, agent, owner, message, session, admitted_at)
        VALUES (?1, 'agent:a:main', 'a', 'o', ?1, 1, 0)";
    let turn = TurnRow(db.prepare_cached(sql).unwrap().insert([text]).unwrap());
    add(db, turn, [Entry::User { text: text.into(), by: None }]);
    turn
}

fn add(db: &Connection, turn: TurnRow, entries: impl IntoIterator<Item = Entry>) {
    append(db, SESSION, Some(turn), &Vec::from_iter(entries)).unwrap();
}

fn end_with_changes(db: &Connection, turn: TurnRow) {
    let sql = r#"UPDATE turns SET outcome = '{}', changes = '{"files":1,"insertions":2,"deletions":3}' WHERE serial = ?"#;
    db.execute(sql, [turn.0]).unwrap();
}

fn said(text: &str) -> Entry {
    Entry::Assistant { text: text.into() }
}

fn tool(id: u32, status: ToolStatus) -> Entry {
    Entry::Tool(Box::new(ToolCall { id: id.to_string(), status, ..ToolCall::default() }))
}

fn query(start: PageStart, limit: u32) -> PageQuery {
    PageQuery {
        start,
        from: Position::START,
        limit,
        max_bytes: usize::MAX,
        reply_bytes: usize::MAX,
    }
}

fn words(page: &TranscriptPage) -> Vec<String> {
    let word = |content: &MessageContent| match content {
        MessageContent::Entry(Entry::Tool(call)) => format!("call {}", call.id),
        MessageContent::Entry(Entry::Note(Note::Command { text, .. } | Note::Notice { text })) => {
            text.clone()
        }
        MessageContent::Entry(entry) => entry.retold().unwrap(),
        MessageContent::ToolResult(call) => format!("result {}", call.id),
        MessageContent::Changes(changes) => changes.to_string(),
    };
    page.messages.iter().map(|it| word(&it.content)).collect()
}

async fn whole(store: &Store) -> TranscriptPage {
    store.transcript_page(SESSION, query(NEWEST, 1000)).await.unwrap()
}

/// How many instructions SQLite runs for `work`.
fn steps(db: &Connection, work: impl FnOnce()) -> u64 {
    let count = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&count);
    db.progress_handler(1, Some(move || counter.fetch_add(1, Ordering::Relaxed) == u64::MAX))
        .unwrap();
    work();
    db.progress_handler(0, None::<fn() -> bool>).unwrap();
    count.load(Ordering::Relaxed)
}

#[test]
fn a_page_and_a_write_take_as_many_steps_after_30_000_tool_calls_as_after_300() {
    for calls_a_turn in [u32::MAX, 10] {
        let costs = [300, 30_000].map(|calls| {
            let (_folder, db) = database(8);
            db.execute_batch("BEGIN").unwrap();
            let mut turn = begin_turn(&db, "first");
            for call in 1..=calls {
                add(&db, turn, [tool(call, ToolStatus::Completed)]);
                if call % 10 == 5 {
                    add(&db, turn, [said("a"), said("b")]);
                }
                if call % calls_a_turn == 0 {
                    end_with_changes(&db, turn);
                    turn = begin_turn(&db, &call.to_string());
                }
            }
            let read = |start, from, selection| {
                let query = PageQuery { from, ..query(start, 20) };
                let page = || pages::read(&db, SESSION, query, selection).unwrap();
                assert_eq!((page().messages.len(), page().has_more), (20, true));
                steps(&db, || drop(page()))
            };
            let early = Position(400);
            let reads = [
                (NEWEST, early),
                (PageStart::Before(early), Position::START),
                (PageStart::Oldest, early),
            ]
            .map(|(start, from)| read(start, from, Selection::All));
            let for_model = read(NEWEST, Position::START, Selection::ForModel);
            let write = steps(&db, || {
                add(
                    &db,
                    turn,
                    [said("c"), tool(0, ToolStatus::Running), tool(0, ToolStatus::Failed)],
                );
                end_with_changes(&db, turn);
            });
            (reads, for_model, write)
        });
        assert_eq!(costs[0], costs[1]);
        assert!(costs[0].0.iter().all(|steps| (100..5000).contains(steps)), "{costs:?}");
    }
}

#[tokio::test]
async fn what_format_6_stored_reads_like_what_is_written_now() {
    for version in [6, 8] {
        let (folder, db) = database(version);
        let first = begin_turn(&db, "one");
        add(
            &db,
            first,
            [said("a"), said("b"), tool(1, ToolStatus::Running), tool(2, ToolStatus::Running)],
        );
        add(&db, first, [said("c"), tool(1, ToolStatus::Completed), said("d")]);
        end_with_changes(&db, first);
        append(&db, SESSION, None, &[Entry::IdleOutput { text: "later".into() }]).unwrap();
        add(&db, begin_turn(&db, "two"), [said("e")]);
        drop(db);

        let store = store(&folder);
        let page = whole(&store).await;
        let expected = [
            "User: one",
            "Agent: ab",
            "call 1",
            "result 1",
            "call 2",
            "Agent: cd",
            "Changed 1 file (+2 -3).",
            "Agent: later",
            "User: two",
            "Agent: e",
        ];
        assert_eq!((words(&page), page.total), (expected.map(String::from).into(), 10));
        for (index, message) in page.messages.iter().enumerate() {
            let read =
                async |start| store.transcript_page(SESSION, query(start, 100)).await.unwrap();
            assert_eq!(words(&read(PageStart::Before(message.position)).await), expected[..index]);
            for start in [PageStart::Oldest, NEWEST] {
                let later = PageQuery { from: message.position.next(), ..query(start, 100) };
                let later = store.transcript_page(SESSION, later).await.unwrap();
                assert_eq!(words(&later), expected[index + 1..]);
            }
            let skipped = index as u64;
            assert_eq!(words(&read(PageStart::Newest { skipped }).await), expected[..10 - index]);
        }
    }
}

#[test]
fn a_page_ends_at_its_bytes_and_always_has_a_message() {
    let (_folder, db) = database(8);
    let piece = "x".repeat(1000);
    add(&db, begin_turn(&db, "one"), [said(&piece), said(&piece), said(&piece)]);
    begin_turn(&db, "two");
    let read = |query| pages::read(&db, SESSION, query, Selection::All).unwrap();
    let small = PageQuery { max_bytes: 2000, ..query(NEWEST, 10) };
    let newest = read(small);
    assert_eq!((words(&newest), newest.has_more), (vec!["User: two".to_owned()], true));

    let next = PageQuery { start: PageStart::Before(newest.messages[0].position), ..small };
    assert_eq!(words(&read(next)), [format!("Agent: {}", piece.repeat(3))]);
    let start_only = PageQuery { limit: 1, reply_bytes: 1000, ..next };
    assert_eq!(words(&read(start_only)), [format!("Agent: {}", piece.repeat(2))]);
}

#[tokio::test]
async fn a_note_is_stored_once_splits_no_reply_and_reaches_no_model() {
    let (folder, db) = database(8);
    let store = store(&folder);
    let record = async |key: &str, id: &str, note: Note| {
        store.record_note(&key.parse().unwrap(), &id.parse().unwrap(), note).await.unwrap()
    };
    let command =
        Note::Command { by: None, text: "/status".into(), answer: "Running".to_owned().into() };
    let turn = begin_turn(&db, "one");
    add(&db, turn, [said("be")]);
    assert!(record("agent:a:main", "tool:c", command.clone()).await);
    assert!(!record("agent:a:main", "tool:c", command.clone()).await);
    assert!(!record("agent:a:other", "d", command).await);
    add(&db, turn, [said("fore")]);
    end_with_changes(&db, turn);
    assert!(record("agent:a:main", "n", Note::Notice { text: "Undone".into() }).await);

    let page = whole(&store).await;
    assert_eq!(
        words(&page),
        ["User: one", "Agent: before", "/status", "Changed 1 file (+2 -3).", "Undone"]
    );
    let runs: Vec<_> =
        page.messages.iter().map(|it| it.run_id.as_ref().map(RunId::as_str)).collect();
    assert_eq!(runs, [Some("one"), Some("one"), Some("tool:c"), Some("one"), None]);
    let retold = store.retell(SESSION).await.unwrap();
    assert_eq!(retold, "<conversation>\nUser: one\n\nAgent: before\n</conversation>");
    assert_eq!(store.transcript_tail(SESSION, 2).await.unwrap().len(), 2);

    begin_turn(&db, "two");
    assert_eq!(store.forget_turns(Timestamp::UNIX_EPOCH).await.unwrap(), 0);
    assert_eq!(whole(&store).await.total, 6);
    assert_eq!(store.forget_turns(Timestamp::MAX).await.unwrap(), 1);
    let page = whole(&store).await;
    assert_eq!((words(&page), page.total), (vec!["User: two".to_owned()], 1));
}

#[tokio::test]
async fn a_deleted_session_leaves_no_note() {
    let (folder, db) = database(8);
    let store = store(&folder);
    let key = "agent:a:main".parse().unwrap();
    assert!(
        store.record_note(&key, &RunId::random(), Note::Notice { text: "x".into() }).await.unwrap()
    );
    assert_eq!(store.forget_sessions(Timestamp::MAX, vec![SESSION]).await.unwrap(), 1);
    let sql =
        "SELECT (SELECT count(*) FROM transcript) + (SELECT count(*) FROM transcript_messages)";
    assert_eq!(db.query_one(sql, [], |row| row.get::<_, u32>(0)).unwrap(), 0);
}
