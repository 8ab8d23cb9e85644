//! The archive and the `.deb` of `.ci/package`, made from the programs under test.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use clarvis_tests::{binary, installed};

use crate::{tool, users};

const SHARED: &[&str] = &[
    "man/man1",
    "bash-completion/completions/clarvis",
    "fish/vendor_completions.d/clarvis.fish",
    "clarvis/settings.schema.json",
    "doc/clarvis/LICENSE",
    "doc/clarvis/proto/clarvis/v1/mcp.proto",
    "doc/clarvis/docs/getting-started.md",
];

fn assert_holds(directory: &Path, files: &[&str]) {
    for file in files {
        assert!(directory.join(file).exists(), "{} lacks {file}", directory.display());
    }
}

#[test]
fn the_archive_and_the_deb_serve_ordinary_users() {
    let out = tempfile::tempdir().unwrap();
    let made = tool(installed::source(".ci/package"))
        .arg("--programs")
        .arg(binary("clarvis").parent().unwrap())
        .arg("--out")
        .arg(out.path())
        .run()
        .text();
    let [archive, deb] = made.lines().collect::<Vec<_>>()[..] else { panic!("it made {made}") };
    from_archive(archive);
    from_deb(deb);
}

fn from_archive(archive: &str) {
    let prefix = users::open_directory();
    let prefix = prefix.path();
    DirBuilder::new().mode(0o700).create(prefix.join("share")).unwrap();
    let unpack = r#"umask 022 && tar -xzf "$0" --strip-components=1 -C "$1""#;
    tool("sh").args(["-c", unpack, archive]).arg(prefix).run().success();
    assert_eq!(fs::metadata(prefix.join("share")).unwrap().mode() & 0o777, 0o700);
    assert_holds(&prefix.join("share"), SHARED);
    assert_holds(
        &prefix.join("share"),
        &[
            "man/man1/clarvis.1",
            "man/man1/clarvisd.1",
            "man/man1/clarvis-mcp-call.1",
            "zsh/site-functions/_clarvis",
            "clarvis/systemd/clarvisd.service",
            "clarvis/systemd/clarvisd.socket",
        ],
    );
    users::check(&prefix.join("bin"));
}

fn from_deb(deb: &str) {
    let root = users::open_directory();
    let root = root.path();
    fs::create_dir_all(root.join("var/lib/dpkg")).unwrap();
    // The scratch root has no C library, so the dependencies are checked against this system's.
    let depends = tool("dpkg-deb").args(["--field", deb, "Depends"]).run().text();
    assert!(depends.contains("libc6 (>= "), "{depends}");
    tool("dpkg-checkbuilddeps").args(["-d", &depends, "/dev/null"]).run().success();
    let dpkg = |arguments: &[&str]| {
        let place = [format!("--root={}", root.display()), "--log=/dev/null".to_owned()];
        // A system's own dpkg.cfg may leave out man pages and documents.
        let options = ["--force-depends", "--path-include=*"];
        tool("dpkg").args(place).args(options).args(arguments).run().success()
    };

    dpkg(&["--install", deb]);
    assert_eq!(dpkg(&["--verify", "clarvis"]).stdout, "");
    assert_holds(&root.join("usr/share"), SHARED);
    assert_holds(
        &root.join("usr"),
        &[
            "share/man/man1/clarvis.1.gz",
            "share/man/man1/clarvisd.1.gz",
            "share/zsh/vendor-completions/_clarvis",
            "share/doc/clarvis/copyright",
            "lib/systemd/user/clarvisd.service",
            "lib/systemd/user/clarvisd.socket",
        ],
    );
    users::check(&root.join("usr/bin"));

    dpkg(&["--purge", "clarvis"]);
    assert!(!root.join("usr").exists());
}
