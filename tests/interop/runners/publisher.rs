//! Builds `demo-server` and `demo-dependency`, and publishes them to a registry of the test's own.

use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clarvis_tests::remote::Web;
use clarvis_tests::{Cmd, Sandbox, installed};
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha512};
use tempfile::TempDir;

use super::registry;

#[derive(Clone, Copy, PartialEq)]
pub enum Runner {
    Npx,
    Uvx,
}

pub struct Registry {
    pub web: Web,
    runner: Runner,
    directory: TempDir,
}

impl Registry {
    /// Has version 1.0.0 of both packages.
    pub fn new(runner: Runner) -> Self {
        let directory = TempDir::new().unwrap();
        let registry = Self { web: registry::serve(directory.path()), runner, directory };
        registry.publish_dependency("1.0.0");
        registry.publish("1.0.0");
        registry
    }

    /// An entry that runs `demo-server` with this constraint, as a README would write it.
    pub fn entry(&self, constraint: &str) -> Value {
        let package = format!("demo-server{constraint}");
        match self.runner {
            Runner::Npx => json!({"command": "npx", "args": ["-y", package, "--root", "."]}),
            Runner::Uvx => json!({"command": "uvx", "args": [package, "--root", "."]}),
        }
    }

    /// A new user, whose server `demo` has that entry.
    pub fn user(&self, constraint: &str) -> Sandbox {
        let sandbox = registry::sandbox(&self.web);
        sandbox.add_server("demo", self.entry(constraint));
        sandbox
    }

    pub fn publish(&self, version: &str) {
        self.publish_server(version, [include_str!("server.cjs"), include_str!("server.py")]);
    }

    pub fn publish_broken(&self, version: &str) {
        self.publish_server(
            version,
            ["#!/usr/bin/env node\nthrow 'broken'", "raise SystemExit(1)"],
        );
    }

    fn publish_server(&self, version: &str, code: [&str; 2]) {
        self.build("demo-server", version, code);
    }

    /// Publishing a version again replaces its archive and its hash, as an attacker would.
    pub fn publish_dependency(&self, version: &str) {
        self.publish_dependency_as(version, version);
    }

    pub fn publish_dependency_as(&self, version: &str, says: &str) {
        let code = [format!("module.exports = '{says}'"), format!("VERSION = '{says}'")];
        self.build("demo-dependency", version, [&code[0], &code[1]]);
    }

    fn build(&self, name: &str, version: &str, [javascript, python]: [&str; 2]) {
        let source = TempDir::new().unwrap();
        let write = |path: &str, text: &str| write_file(source.path().join(path), text);
        let is_server = name == "demo-server";
        if self.runner == Runner::Npx {
            let mut manifest = json!({"name": name, "version": version});
            if is_server {
                manifest["bin"] = json!({"demo": "index.js"});
                manifest["dependencies"] = json!({"demo-dependency": "*"});
            }
            write("package/package.json", &manifest.to_string());
            write("package/index.js", javascript);
            let archive =
                write_file(self.directory.path().join(format!("npm/{name}/{version}.tgz")), "");
            let tar = Cmd::new("/usr/bin/tar").env("PATH", "/usr/bin:/bin").cwd(source.path());
            tar.arg("czf").arg(&archive).arg("package").run().success();
            let hash = BASE64_STANDARD.encode(Sha512::digest(fs::read(&archive).unwrap()));
            manifest["dist"] = json!({"integrity": format!("sha512-{hash}")});
            write_file(archive.with_extension("json"), &manifest.to_string());
            return;
        }
        let module = name.replace('-', "_");
        let (info, code) = (format!("{module}-{version}.dist-info"), format!("{module}.py"));
        let mut metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n");
        if is_server {
            metadata += "Requires-Dist: demo-dependency\n";
            write(
                &format!("{info}/entry_points.txt"),
                "[console_scripts]\ndemo-server = demo_server:main\n",
            );
        }
        write(&code, python);
        write(&format!("{info}/METADATA"), &metadata);
        write(
            &format!("{info}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        write(
            &format!("{info}/RECORD"),
            &format!("{code},,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n"),
        );
        let wheel = format!("pypi/{module}-{version}-py3-none-any.whl");
        let wheel = write_file(self.directory.path().join(wheel), "");
        let zip = Cmd::new(installed::path("uv/bin/python")).cwd(source.path());
        zip.args(["-m", "zipfile", "-c"]).arg(&wheel).args([code, info]).run().success();
        let digest = Sha256::digest(fs::read(&wheel).unwrap());
        let hash: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        write_file(wheel.with_added_extension("sha256"), &hash);
    }
}

fn write_file(path: PathBuf, text: &str) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}
