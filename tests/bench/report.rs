//! Figures beside their targets: on the terminal, as a Markdown table and as a chart.

use std::fmt::{self, Write};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
    /// Per second. Of this and of a share, more is better.
    Rate(f64),
    Count(u64),
    Factor(f64),
    /// From 0 to 1, such as a recall.
    Share(f64),
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl Figure {
    fn cost(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(count) | Self::Count(count) => count as f64,
            Self::Rate(good) | Self::Share(good) => 1.0 / good,
            Self::Factor(factor) => factor,
        }
    }
}

/// Three significant digits, for numbers from 1 up.
fn digits(number: f64) -> String {
    let decimals = 2 - (number.max(1.0).log10() as usize).min(2);
    format!("{number:.decimals$}")
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Time(time) => match time.as_secs_f64() {
                seconds @ ..1e-3 => write!(f, "{} µs", digits(seconds * 1e6)),
                seconds @ ..1.0 => write!(f, "{} ms", digits(seconds * 1e3)),
                seconds => write!(f, "{} s", digits(seconds)),
            },
            Self::Bytes(bytes) => write!(f, "{} MiB", digits(bytes as f64 / f64::from(1 << 20))),
            Self::Rate(rate) => write!(f, "{}k/s", digits(rate / 1e3)),
            Self::Share(share) => write!(f, "{share:.3}"),
            Self::Count(count) => write!(f, "{count}"),
            Self::Factor(factor) => write!(f, "{}×", digits(factor)),
        }
    }
}

/// What a comparison has to show.
#[derive(Clone, Copy)]
pub enum Goal {
    /// Clarvis is at least this many times better.
    Beat(f64),
    /// Clarvis costs at most this many times as much.
    Within(f64),
    /// It is there for scale.
    None,
}

struct Row {
    work: String,
    ours: Figure,
    beside: String,
    ratio: String,
    target: String,
    met: Option<bool>,
    /// How many times better Clarvis is, and has to be, when it has a rival to beat.
    bar: Option<(String, f64, f64)>,
}

impl Row {
    fn verdict(&self) -> &'static str {
        self.met.map_or("", |met| if met { "met" } else { "MISSED" })
    }
}

#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
}

impl Report {
    pub fn compare<F: Into<Figure>>(
        &mut self,
        work: &str,
        ours: F,
        other: &str,
        theirs: F,
        goal: Goal,
    ) {
        let (ours, theirs) = (ours.into(), theirs.into());
        let lead = theirs.cost() / ours.cost();
        let ratio = match goal {
            Goal::Beat(_) | Goal::None if lead >= 1.0 => format!("{}× better", digits(lead)),
            _ => format!("{}× the cost", digits(1.0 / lead)),
        };
        let (target, met, bar) = match goal {
            Goal::Beat(times) => {
                let bar = (format!("{work}: {other}"), lead, times);
                (format!("{times}× better"), Some(lead >= times), Some(bar))
            }
            Goal::Within(times) => (format!("within {times}×"), Some(lead * times >= 1.0), None),
            Goal::None => (String::new(), None, None),
        };
        let beside = format!("{other}, {theirs}");
        self.add(Row { work: work.into(), ours, beside, ratio, target, met, bar });
    }

    pub fn limit<F: Into<Figure>>(&mut self, work: &str, ours: F, limit: F) {
        let (ours, limit) = (ours.into(), limit.into());
        let bound = if matches!(limit, Figure::Share(_)) { "at least" } else { "at most" };
        let (target, met) = (format!("{bound} {limit}"), Some(ours.cost() <= limit.cost()));
        let (beside, ratio) = Default::default();
        self.add(Row { work: work.into(), ours, beside, ratio, target, met, bar: None });
    }

    fn add(&mut self, row: Row) {
        let Row { work, beside, ratio, target, .. } = &row;
        let (ours, verdict) = (row.ours.to_string(), row.verdict());
        println!("{work:<52} {ours:>9}  {beside:<38} {ratio:<15} {target:<17} {verdict}");
        self.rows.push(row);
    }

    pub fn finish(&self, directory: &Path) -> io::Result<()> {
        fs::create_dir_all(directory)?;
        fs::write(directory.join("performance.md"), self.table())?;
        fs::write(directory.join("performance.svg"), self.chart().expect("a chart"))?;
        let judged: Vec<_> = self.rows.iter().filter_map(|row| row.met).collect();
        let met = judged.iter().filter(|&&met| met).count();
        println!(
            "{met} of {} targets met. The table and chart are in {}",
            judged.len(),
            directory.display()
        );
        Ok(())
    }

    fn table(&self) -> String {
        let head = "| Work | Clarvis | Beside | Ratio | Target | |\n|---|---:|---|---|---|---|\n";
        let rows = self.rows.iter().map(|row| {
            let Row { work, ours, beside, ratio, target, .. } = row;
            format!("| {work} | {ours} | {beside} | {ratio} | {target} | {} |\n", row.verdict())
        });
        head.to_owned() + &rows.collect::<String>()
    }

    /// One bar for each rival, on a logarithmic scale from parity, with a tick at the target.
    fn chart(&self) -> Result<String, fmt::Error> {
        let bars: Vec<_> = self.rows.iter().filter_map(|row| row.bar.as_ref()).collect();
        let x = |times: f64| 480.0 + 110.0 * times.clamp(0.4, 1500.0).log10();
        let (top, bottom) = (44, 44 + 26 * bars.len());
        let height = bottom + 28;
        let mut svg = String::new();
        writeln!(
            svg,
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 890 {height}" font-family="sans-serif" font-size="13">"#
        )?;
        writeln!(svg, r#"<rect width="890" height="{height}" fill="white"/>"#)?;
        writeln!(
            svg,
            r#"<text x="16" y="26" font-weight="bold">How many times better Clarvis is. A tick marks the target.</text>"#
        )?;
        for times in [1.0, 10.0, 100.0, 1000.0] {
            let (at, below) = (x(times), bottom + 16);
            writeln!(svg, r#"<path d="M{at} {top}V{bottom}" stroke="lightgray"/>"#)?;
            writeln!(
                svg,
                r#"<text x="{at}" y="{below}" text-anchor="middle" fill="dimgray">{times}×</text>"#
            )?;
        }
        for (index, (label, lead, target)) in bars.into_iter().enumerate() {
            let (y, label) = (top + 26 * index, label.replace('`', ""));
            let (from, to) = (x(lead.min(1.0)), x(lead.max(1.0)));
            let (width, tick) = (to - from, x(*target));
            let colour = if lead >= target { "steelblue" } else { "darkorange" };
            writeln!(svg, r#"<g transform="translate(0 {y})">"#)?;
            writeln!(svg, r#"<text x="425" y="17" text-anchor="end">{label}</text>"#)?;
            writeln!(
                svg,
                r#"<rect x="{from:.1}" y="5" width="{width:.1}" height="16" fill="{colour}"/>"#
            )?;
            writeln!(svg, r#"<path d="M{tick:.1} 2v22" stroke="black" stroke-width="2"/>"#)?;
            writeln!(
                svg,
                r#"<text x="{:.1}" y="17">{}×</text></g>"#,
                to.max(tick) + 6.0,
                digits(*lead)
            )?;
        }
        Ok(svg + "</svg>\n")
    }
}
