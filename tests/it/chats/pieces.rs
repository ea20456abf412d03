//! What a client sends as several messages is one turn.

use drover_testkit::chat::{Place, Platform, Said};
use rustix::process::Signal;

use super::{DM, GROUP, MEMBER, OWNER, Office, file, on_platforms};

on_platforms!([telegram: Telegram, whatsapp: WhatsApp, imessage: IMessage], an_album_is_one_turn_whichever_picture_has_the_mention);
on_platforms!([telegram: Telegram, slack: Slack], a_paste_that_was_cut_is_whole_again);
on_platforms!(
    [telegram: Telegram, discord: Discord, slack: Slack, whatsapp: WhatsApp],
    a_forward_joins_its_comment_and_is_never_a_command,
);

fn picture(place: &Place, caption: &str) -> Said {
    let file = Some(file("shot.jpg", "image/jpeg", "JPEG"));
    Said { file, is_in_album: true, ..Said::new(OWNER, place, caption) }
}

fn mention(said: Said) -> Said {
    Said { mentions_bot: true, ..said }
}

fn an_album_is_one_turn_whichever_picture_has_the_mention(platform: Platform) {
    let office = Office::wanting_mentions(platform);
    office.chat.write_all([
        picture(&GROUP, ""),
        picture(&GROUP, ""),
        mention(picture(&GROUP, "compare these")),
    ]);
    office.chat.expect(&GROUP, "echo: compare these");
    let kinds: Vec<_> = office.last_prompt().iter().map(|it| it["type"].clone()).collect();
    assert_eq!(kinds, ["text", "image", "image", "image"]);

    // Another's album has no mention, and its last picture never comes.
    office.chat.write(Said { author: MEMBER, ..picture(&GROUP, "") });
    office.chat.mention(OWNER, &GROUP, "next");
    office.chat.expect(&GROUP, "echo: next");
    assert_eq!(office.rig.prompts(), ["compare these", "next"]);
}

fn a_paste_that_was_cut_is_whole_again(platform: Platform) {
    let office = Office::wanting_mentions(platform);
    let lines = |mark: &str| vec![mark.repeat(99); 39].join("\n");
    let exact = "c".repeat(if platform == Platform::Telegram { 4096 } else { 4000 });
    let piece = |text: &str| Said::new(OWNER, &GROUP, text);
    office.chat.write_all([
        mention(piece(&lines("a"))),
        piece(&lines("b")),
        piece(&exact),
        piece("c the end"),
    ]);
    office.chat.expect(&GROUP, "the end");
    assert_eq!(office.rig.prompts(), [format!("{}\n{}\n{exact}c the end", lines("a"), lines("b"))]);
}

fn a_forward_joins_its_comment_and_is_never_a_command(platform: Platform) {
    let office = Office::wanting_mentions(platform);
    let forward = |place, text| Said { is_forwarded: true, ..Said::new(OWNER, place, text) };
    let group = GROUP;
    let comment = mention(Said::new(OWNER, &group, "is this right?"));
    office.chat.write_all([forward(&group, "/stop\nnow"), comment]);
    office.chat.expect(&GROUP, "echo: is this right?");

    // A plain comment starts at once, and its mention holds for the forward that follows.
    office.chat.mention(OWNER, &GROUP, "and this?");
    office.chat.expect(&GROUP, "echo: and this?");
    office.chat.write(forward(&group, "later"));
    office.chat.expect(&GROUP, "later");
    assert_eq!(
        office.rig.prompts(),
        ["is this right?\n\n[Forwarded]\n> /stop\n> now", "and this?", "[Forwarded]\n> later"]
    );
}

#[test]
fn pieces_that_were_acknowledged_outlast_a_kill() {
    let mut office = Office::wanting_mentions(Platform::Telegram);
    office.chat.write_all([mention(picture(&GROUP, "both")), picture(&GROUP, "")]);
    office.chat.wait("the acknowledgement", |world| {
        world.requests.iter().any(|it| it["body"]["offset"] == 2).then_some(())
    });
    office.stop(Signal::KILL);
    office.start();
    office.chat.expect(&GROUP, "echo: both");
    assert_eq!((office.rig.prompts().len(), office.last_prompt().len()), (1, 3));
}

#[test]
fn of_fifty_pictures_the_first_ten_arrive_and_the_sender_is_told_once() {
    let office = Office::wanting_mentions(Platform::Telegram);
    office.chat.write_all(
        (0..50).map(|number| picture(&DM, if number == 49 { "sort these" } else { "" })),
    );
    office.chat.expect(&DM, "echo: sort these");
    assert_eq!(office.last_prompt().len(), 11);
    assert_eq!(
        office.chat.visible(&DM)[0],
        "Only the first 10 of 50 files were passed on. Send the others in further messages."
    );
}
