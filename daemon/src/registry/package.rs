//! The command that runs a published package at its published version.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::document::{Input, Package};
use super::inputs::{Inputs, Undeclared, literal};
use crate::error::{Error, Kind, Result};
use crate::net::is_secure;
use crate::settings::credentials::is_among;
use crate::trust::LOADER_VARIABLES;

/// The program that runs one kind of package.
struct Runner {
    kind: &'static str,
    command: &'static str,
    /// The arguments that always come first. Documents often repeat them.
    first: &'static [&'static str],
    /// Where these packages come from unless the document says otherwise.
    usual_host: &'static str,
}

const RUNNERS: [Runner; 4] = [
    Runner { kind: "npm", command: "npx", first: &["-y"], usual_host: "registry.npmjs.org" },
    Runner { kind: "pypi", command: "uvx", first: &[], usual_host: "pypi.org" },
    Runner {
        kind: "oci",
        command: "docker",
        first: &["run", "-i", "--rm"],
        usual_host: "docker.io",
    },
    Runner { kind: "nuget", command: "dnx", first: &["--yes"], usual_host: "api.nuget.org" },
];

/// Runners' options that take no value. A document cannot say that of a named argument.
const SWITCHES: [&str; 8] =
    ["-y", "--yes", "-i", "--interactive", "--rm", "--init", "--privileged", "-q"];

/// Docker's options that open the container to the machine.
const HOST_ACCESS: [&str; 9] = [
    "-v",
    "--volume",
    "--mount",
    "--privileged",
    "--network",
    "--net",
    "--device",
    "--pid",
    "--cap-add",
];

pub fn unusable(reason: String) -> Error {
    Kind::InvalidArgument.error(reason)
}

/// Fails if Clarvis cannot run the package, whatever its inputs are.
pub fn check(package: &Package) -> Result<()> {
    runner(package).map(drop)
}

fn runner(package: &Package) -> Result<&'static Runner> {
    let (kind, name) = (&package.registry_type, &package.identifier);
    let runner = RUNNERS.iter().find(|runner| runner.kind == kind);
    let runner = runner
        .ok_or_else(|| unusable(format!("Clarvis cannot install packages of type `{kind}`")))?;
    // Anything else could be read as an option, a path, or a URL to install from.
    let allowed = match runner.kind {
        "npm" if name.starts_with('@') && name.matches('/').count() == 1 => "._-/",
        "pypi" => "._-[],",
        "oci" => "._-/:@",
        _ => "._-",
    };
    if !is_word(name.strip_prefix('@').filter(|_| runner.kind == "npm").unwrap_or(name), allowed) {
        return Err(unusable(format!("`{name}` is not the name of a package of type `{kind}`")));
    }
    Ok(runner)
}

fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub fn entry(
    package: &Package,
    inputs: &mut Inputs<'_>,
    cautions: &mut Vec<String>,
) -> Result<Value> {
    let runner = runner(package)?;
    let mut env = IndexMap::new();
    for variable in &package.environment_variables {
        let Some(name) = variable.name.as_deref().filter(|name| !name.is_empty()) else { continue };
        if !is_word(name.trim_start_matches('_'), "._-") {
            return Err(unusable(format!("`{name}` is not the name of a variable")));
        }
        env.extend(
            inputs.text(name, variable, Undeclared::Input)?.map(|text| (name.to_owned(), text)),
        );
    }

    let (mut options, extras, mut trailing) = runtime_arguments(package, runner, inputs, cautions)?;
    let own = words(&package.package_arguments, inputs)?;
    if own.starts_with(&trailing) {
        trailing.clear();
    }
    trailing.extend(own);
    let (source_options, name) = source(package, runner, cautions)?;
    options.splice(..0, source_options);
    if runner.kind == "oci" {
        pass_variables(&mut options, &mut env);
        let opens = options.iter().filter_map(|word| word.split('=').next());
        let opens: indexmap::IndexSet<&str> =
            opens.filter(|option| HOST_ACCESS.contains(option)).collect();
        if !opens.is_empty() {
            cautions.push(format!(
                "opens this machine to the container with {}",
                Vec::from_iter(opens).join(", ")
            ));
        }
    }
    if runner.kind == "nuget" && !trailing.is_empty() {
        trailing.insert(0, "--".to_owned());
    }
    for name in
        env.keys().filter(|name| is_among(name, LOADER_VARIABLES) || is_among(name, &["DOCKER_*"]))
    {
        cautions.push(format!("sets {name}, which can change what the command runs"));
    }
    if package.file_sha256.is_some() {
        cautions.push("names a checksum, which is not checked".to_owned());
    }

    let pinned = pin(package, runner, name + &extras, cautions);
    let first = runner.first.iter().map(|word| (*word).to_owned());
    let args: Vec<String> = first.chain(options).chain([pinned]).chain(trailing).collect();
    let mut entry = json!({"command": runner.command, "args": args});
    if !env.is_empty() {
        entry["env"] = json!(env);
    }
    Ok(entry)
}

/// The runner's options, a Python package's extras, and the words that follow the package.
///
/// The specification means only the first, but many documents spell out the whole command here.
fn runtime_arguments(
    package: &Package,
    runner: &Runner,
    inputs: &mut Inputs<'_>,
    cautions: &mut Vec<String>,
) -> Result<(Vec<String>, String, Vec<String>)> {
    let other =
        package.runtime_hint.as_ref().filter(|hint| !hint.is_empty() && *hint != runner.command);
    if let Some(other) = other {
        cautions
            .push(format!("is meant for `{other}`, and is run with `{}` instead", runner.command));
        return Ok(Default::default());
    }
    let mut options = words(&package.runtime_arguments, inputs)?;
    let named = options.iter().position(|word| names_package(word, package, runner));
    let (mut extras, mut trailing) = (String::new(), Vec::new());
    if let Some(index) = named {
        trailing = options.split_off(index + 1);
        let word = options.pop().unwrap_or_default();
        let brackets =
            word.find('[').zip(word.find(']')).and_then(|(start, end)| word.get(start..=end));
        let is_usable =
            |extras: &&str| is_word(&extras[1..], "._-,]") && !package.identifier.contains('[');
        extras = brackets.filter(is_usable).unwrap_or_default().to_owned();
    }
    options.retain(|word| !runner.first.contains(&word.as_str()) && word != "--yes");
    // The runner would take a word that is no option's value for the package.
    let is_stray = |index: &usize| {
        let takes_value = |word: &String| {
            word.starts_with('-') && !word.contains('=') && !SWITCHES.contains(&word.as_str())
        };
        !options[*index].starts_with('-') && !options[..*index].last().is_some_and(takes_value)
    };
    if let Some(index) = (0..options.len()).find(is_stray) {
        trailing.splice(..0, options.split_off(index));
    }
    Ok((options, extras, trailing))
}

/// Whether `word` is the package's name, with or without a version.
fn names_package(word: &str, package: &Package, runner: &Runner) -> bool {
    let bare = |text: &'_ str| -> String {
        let text = text.trim_start_matches("docker.io/");
        let from = if runner.kind == "oci" { text.find('/').unwrap_or(0) } else { 1 };
        let end = text.get(from..).and_then(|rest| rest.find(['@', ':', '[', '=']));
        text[..end.map_or(text.len(), |end| from + end)].to_owned()
    };
    bare(word) == bare(&package.identifier)
}

fn words(arguments: &[Input], inputs: &mut Inputs<'_>) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let is_named = |argument: &Input| {
        argument.name.is_some() && argument.kind.as_deref() != Some("positional")
    };
    for (index, argument) in arguments.iter().enumerate() {
        let Some(name) = argument.name.as_deref().filter(|_| is_named(argument)) else {
            let numbered = format!("argument{}", index + 1);
            let key = argument.value_hint.as_ref().or(argument.name.as_ref()).unwrap_or(&numbered);
            words.extend(inputs.text(key, argument, Undeclared::Literal)?);
            continue;
        };
        let flag =
            literal(&if name.starts_with('-') { name.to_owned() } else { format!("--{name}") });
        let is_bare = argument.value.is_none() && argument.default.is_none();
        // As in `-e`, `NAME`: one option that the document has written as two arguments.
        let value_follows = name.len() == 2
            && arguments.get(index + 1).is_some_and(|next| !is_named(next) && next.value.is_some());
        if is_bare && (SWITCHES.contains(&name) || value_follows) {
            words.push(flag);
            continue;
        }
        let is_switch = argument.format.as_deref() == Some("boolean") || SWITCHES.contains(&name);
        match inputs.text(name.trim_start_matches('-'), argument, Undeclared::Literal)? {
            Some(text) if is_switch && text == "true" => words.push(flag),
            Some(text) if is_switch && text == "false" => {}
            Some(text) => words.extend([flag, text]),
            None => {}
        }
    }
    Ok(words)
}

/// The options that name the package's registry if it is an unusual one, and the package's name.
fn source(
    package: &Package,
    runner: &Runner,
    cautions: &mut Vec<String>,
) -> Result<(Vec<String>, String)> {
    let name = package.identifier.clone();
    let Some(base) = package.registry_base_url.as_deref().filter(|base| !base.is_empty()) else {
        return Ok((Vec::new(), name));
    };
    let url = url::Url::parse(base).ok().filter(is_secure);
    let url = url.ok_or_else(|| {
        unusable(format!("its packages come from `{base}`, which is not an HTTPS URL"))
    })?;
    if runner.usual_host == url.authority() {
        return Ok((Vec::new(), name));
    }
    let base = literal(url.as_str().trim_end_matches('/'));
    let option = match runner.kind {
        "oci" if name.starts_with(url.authority()) => return Ok((Vec::new(), name)),
        "oci" => return Ok((Vec::new(), format!("{}/{name}", literal(url.authority())))),
        "npm" => format!("--registry={base}"),
        "pypi" => format!("--default-index={}/simple", base.trim_end_matches("/simple")),
        _ => format!("--source={base}"),
    };
    cautions.push(format!("installs from {base}, and not from {}", runner.usual_host));
    Ok((vec![option], name))
}

fn pin(package: &Package, runner: &Runner, name: String, cautions: &mut Vec<String>) -> String {
    let is_exact = |version: &&str| match runner.kind {
        "oci" => is_word(version, "._-") && *version != "latest",
        "npm" => semver::Version::parse(version.trim_start_matches('v')).is_ok(),
        _ => {
            let starts_with_digit =
                version.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
            starts_with_digit && is_word(version, ".+!-") && !version.ends_with(".x")
        }
    };
    let version = package.version.as_deref().filter(is_exact);
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    match (runner.kind, tag, version) {
        ("oci", Some(tag), _) if tag != "latest" => name,
        ("oci", None, Some(version)) => format!("{name}:{version}"),
        (kind, _, Some(version)) if kind != "oci" => format!("{name}@{version}"),
        _ => {
            cautions.push("names no exact version, so what it runs can change".to_owned());
            name
        }
    }
}

/// A container sees only the variables that `-e` names. Their values stay off the command line,
/// which other users of the machine can read.
fn pass_variables(options: &mut Vec<String>, env: &mut IndexMap<String, String>) {
    let mut passed = Vec::new();
    for index in 1..options.len() {
        if ["-e", "--env"].contains(&options[index - 1].as_str()) {
            let word = options[index].clone();
            let is_secret =
                |(name, value): &(&str, &str)| is_word(name, "_") && value.contains("${secret:");
            if let Some((name, value)) = word.split_once('=').filter(is_secret) {
                env.insert(name.to_owned(), value.to_owned());
                name.clone_into(&mut options[index]);
            }
            passed.push(options[index].clone());
        }
    }
    for name in env.keys().filter(|name| !passed.contains(name)) {
        options.extend(["-e".to_owned(), name.clone()]);
    }
}
