//! A screen as an SVG picture.

use std::fmt::Write;

use vt100::{Cell, Color, Screen};

const CELL_WIDTH: f64 = 8.4;
const CELL_HEIGHT: f64 = 17.0;
const MARGIN: f64 = 14.0;
const FONTS: &str = "'DejaVu Sans Mono',Menlo,Consolas,monospace";

pub struct Palette {
    background: &'static str,
    foreground: &'static str,
    /// Black, red, green, yellow, blue, magenta, cyan and white.
    colours: [&'static str; 8],
}

pub const DARK: Palette = Palette {
    background: "#16181d",
    foreground: "#d8dce3",
    colours: [
        "#16181d", "#f0727a", "#8fcf82", "#e6c06b", "#6fa8f2", "#c58be8", "#5fc7d6", "#d8dce3",
    ],
};

pub const LIGHT: Palette = Palette {
    background: "#ffffff",
    foreground: "#20242b",
    colours: [
        "#20242b", "#c5252f", "#1e7d34", "#946200", "#1458c4", "#8140c9", "#0b7a8a", "#d8dce3",
    ],
};

/// The ink and the attributes of a cell.
fn look(cell: &Cell, palette: &Palette) -> (&'static str, String) {
    let ink = match cell.fgcolor() {
        Color::Idx(index) => palette.colours[usize::from(index % 8)],
        _ => palette.foreground,
    };
    let attributes = [
        (cell.bold(), r#" font-weight="bold""#),
        (cell.dim(), r#" opacity=".6""#),
        (cell.italic(), r#" font-style="italic""#),
        (cell.underline(), r#" text-decoration="underline""#),
    ];
    let fill = if cell.inverse() { palette.background } else { ink };
    let set = attributes.into_iter().filter(|(set, _)| *set);
    (ink, set.fold(format!(r#"fill="{fill}""#), |all, (_, attribute)| all + attribute))
}

pub fn svg(screen: &Screen, palette: &Palette) -> String {
    let (rows, columns) = (screen.size().0.get(), screen.size().1.get());
    let x = |column: u16| MARGIN + f64::from(column) * CELL_WIDTH;
    let y = |row: u16| MARGIN + f64::from(row) * CELL_HEIGHT;
    let (width, height) = (x(columns) + MARGIN, y(rows) + MARGIN);
    let mut out = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" \
         viewBox=\"0 0 {width:.0} {height:.0}\" font-family=\"{FONTS}\" font-size=\"14\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"{}\"/>\n",
        palette.background
    );
    let block = |out: &mut String, row, column, width: f64, ink| {
        let place = format!(r#"x="{:.1}" y="{}""#, x(column), y(row));
        let _ = writeln!(
            out,
            r#"<rect {place} width="{width:.1}" height="{CELL_HEIGHT}" fill="{ink}"/>"#
        );
    };
    for row in 0..rows {
        let cells: Vec<_> =
            (0..columns).filter_map(|column| Some((column, screen.cell(row, column)?))).collect();
        // A run ends at a space too, since some viewers place only its first character.
        let kind = |cell: &Cell| (look(cell, palette), cell.contents().trim().is_empty());
        let same = |(_, a): &(u16, &Cell), (_, b): &(u16, &Cell)| kind(a) == kind(b);
        for run in cells.chunk_by(same) {
            let (ink, attributes) = look(run[0].1, palette);
            if run[0].1.inverse() {
                block(&mut out, row, run[0].0, run.len() as f64 * CELL_WIDTH, ink);
            }
            // Each character is placed, so that the columns hold in any font.
            let glyphs = run.iter().filter(|(_, cell)| !cell.contents().trim().is_empty());
            let glyphs = glyphs.flat_map(|(column, cell)| {
                cell.contents().chars().map(move |c| (format!("{:.1}", x(*column)), c))
            });
            let (places, text): (Vec<_>, String) = glyphs.unzip();
            if !text.is_empty() {
                let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                let place = format!(r#"x="{}" y="{}""#, places.join(" "), y(row) + 13.0);
                let _ = writeln!(out, "<text {place} {attributes}>{text}</text>");
            }
        }
    }
    if !screen.hide_cursor() {
        let (row, column) = screen.cursor_position();
        block(&mut out, row, column, 1.5, palette.foreground);
    }
    out + "</svg>\n"
}
