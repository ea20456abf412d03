//! No chat has tables. A narrow one is aligned in a code block; a wide one becomes a record a row.

use drover_domain::chat::Style;
use pulldown_cmark::{Event, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use super::Document;
use super::markdown::text_of;

/// What a phone shows of a code block without wrapping.
const PHONE_COLUMNS: usize = 40;
/// Past this, the header is not said again in each row.
const MAX_REPEATED_BYTES: usize = 16 << 10;

/// The header first.
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn read<'a>(events: &mut impl Iterator<Item = Event<'a>>) -> Self {
        let mut rows = Vec::new();
        let mut row = Vec::new();
        while let Some(event) = events.next() {
            match event {
                Event::Start(Tag::TableCell) => row.push(text_of(events)),
                Event::End(TagEnd::TableHead | TagEnd::TableRow) => {
                    rows.push(std::mem::take(&mut row));
                }
                Event::End(TagEnd::Table) => break,
                _ => {}
            }
        }
        Self(rows)
    }

    pub fn write(&self, document: &mut Document) {
        let Some((header, rows)) = self.0.split_first() else { return };
        let width = |column| {
            self.0.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max()
        };
        let widths: Vec<_> = (0..header.len()).filter_map(width).collect();
        let repeated = header.iter().map(|name| name.len() + 1).sum::<usize>() * rows.len();
        if rows.is_empty()
            || widths.iter().map(|width| width + 2).sum::<usize>() <= PHONE_COLUMNS + 2
        {
            let line = |row: &Vec<String>| {
                let cells = row
                    .iter()
                    .zip(&widths)
                    .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
                cells.collect::<String>().trim_end().to_owned() + "\n"
            };
            let rule = widths.iter().map(|width| "─".repeat(*width)).collect();
            let lines: String = [header, &rule].into_iter().chain(rows).map(line).collect();
            document.styled(Style::Block(String::new()), &lines);
            return;
        }
        if repeated > MAX_REPEATED_BYTES {
            for row in &self.0 {
                document.line().text(&row.join(" | "));
            }
            return;
        }
        for row in rows {
            document.paragraph();
            for (name, cell) in header.iter().zip(row) {
                if !name.is_empty() {
                    document.styled(Style::Bold, &format!("{name}:")).text(" ");
                }
                document.text(cell).line();
            }
        }
    }
}
