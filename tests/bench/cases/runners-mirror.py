"""Lays out packages as tests/interop/runners/registry.rs serves them.

runners-mirror.py MIRROR NPM_PROJECT NPM_CACHE

It copies the archives of an installed npm project out of npm's cache, and writes the hash of each
wheel in MIRROR/pypi. No archive is changed.
"""

import base64
import hashlib
import json
import shutil
import sys
from pathlib import Path


def main(mirror: Path, project: Path, cache: Path) -> None:
    lock = json.loads((project / "package-lock.json").read_text())
    for path, package in lock["packages"].items():
        manifest_file = project / path / "package.json"
        if "integrity" not in package or not manifest_file.exists():
            continue
        manifest = json.loads(manifest_file.read_text())
        manifest["dist"] = {"integrity": package["integrity"]}
        algorithm, encoded = package["integrity"].split("-", 1)
        digest = base64.b64decode(encoded).hex()
        archive = cache / "_cacache/content-v2" / algorithm / digest[:2] / digest[2:4] / digest[4:]
        directory = mirror / "npm" / manifest["name"]
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(archive, directory / f"{manifest['version']}.tgz")
        (directory / f"{manifest['version']}.json").write_text(json.dumps(manifest))
    for wheel in (mirror / "pypi").glob("*.whl"):
        Path(f"{wheel}.sha256").write_text(hashlib.sha256(wheel.read_bytes()).hexdigest())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
