//! The benchmark. `tests/bench/run` installs the peers and starts it.

mod cases;
mod echo;
mod host;
mod measure;
mod pair;
mod report;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use crate::report::Report;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((directory, names)) = arguments.split_first() else {
        eprintln!("error: start the benchmark with tests/bench/run");
        return ExitCode::from(2);
    };
    if directory == echo::SWITCH {
        echo::serve_stdio();
        return ExitCode::SUCCESS;
    }
    let cases = cases::all();
    let known: Vec<_> = cases.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("error: no case named `{unknown}`\nhint: there are {}", known.join(", "));
        return ExitCode::from(2);
    }

    let mut report = Report::default();
    let mut failed = Vec::new();
    for (name, case) in &cases {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            let start = Instant::now();
            println!("== {name}");
            // A wrong reply is a panic, which ends that case alone.
            if std::thread::scope(|scope| scope.spawn(|| case(&mut report)).join()).is_err() {
                failed.push(*name);
            }
            println!("   ({:.0?})", start.elapsed());
        }
    }
    report.finish(Path::new(directory)).expect("a written report");
    if failed.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: these cases could not be measured: {}", failed.join(", "));
    ExitCode::FAILURE
}
