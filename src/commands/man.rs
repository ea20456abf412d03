//! `drover man`: the help of every command, as one page.

use clap::Command;
use roff::{Roff, bold, roman};

pub fn page(mut drover: Command) -> Vec<u8> {
    drover.build();
    let mut page = Roff::new();
    let about = drover.get_about().unwrap_or_default();
    page.control("TH", ["DROVER", "1", "", env!("CARGO_PKG_VERSION")]);
    page.control("SH", ["NAME"]).text([bold("drover"), roman(format!(" - {about}"))]);
    describe(&mut drover, &mut page);
    page.render().into_bytes()
}

fn describe(command: &mut Command, page: &mut Roff) {
    page.control("SH", [command.get_bin_name().unwrap_or("drover")]).control("nf", []);
    for line in command.render_long_help().to_string().lines() {
        page.text([roman(line)]);
    }
    page.control("fi", []);
    for inner in
        command.get_subcommands_mut().filter(|it| !it.is_hide_set() && it.get_name() != "help")
    {
        describe(inner, page);
    }
}
