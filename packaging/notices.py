#!/usr/bin/env python3
"""Writes THIRD-PARTY, the licences of the web assets that the binary embeds."""

import argparse
import json
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def output(*command: str, folder: Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def section(title: str, text: str) -> str:
    lines = "\n".join(line.rstrip() for line in text.splitlines()).strip("\n")
    return f"\n{'=' * 80}\n{title}\n{'=' * 80}\n\n{lines}\n"


def outside_crates() -> list[dict[str, Any]]:
    host = output("rustc", "--print=host-tuple").strip()
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}"))
    return [crate for crate in metadata["packages"] if crate["source"]]


def linked_crates() -> list[dict[str, Any]]:
    """Those in a default build's binary. The metadata also has those of tests, build scripts and unused features."""
    tree = output("cargo", "tree", "--locked", "--package=weir", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    return [crate for crate in outside_crates() if (crate["name"], f"v{crate['version']}") in linked]


def swagger_ui() -> str:
    (crate,) = (crate for crate in outside_crates() if crate["name"] == "utoipa-swagger-ui-vendored")
    (vendored,) = Path(crate["manifest_path"]).parent.glob("res/*.zip")
    version = vendored.stem.removeprefix("v")
    with zipfile.ZipFile(vendored) as source:
        locked = json.loads(source.read(f"swagger-ui-{version}/package-lock.json"))["packages"]
    libraries = {
        f"{path.rpartition('node_modules/')[2]} {it['version']}: {it.get('license', 'see the package')}"
        for path, it in locked.items()
        if path and not it.get("dev")
    }
    # The crate lacks the notices that the bundles refer to. The npm package of the same version has them.
    with tempfile.TemporaryDirectory() as folder:
        packed = output("npm", "pack", "--silent", f"swagger-ui-dist@{version}", folder=Path(folder)).strip()
        with tarfile.open(Path(folder, packed)) as package:
            texts = {
                Path(member.name).name: file.read().decode()
                for member in package
                if LICENCE_FILE.search(member.name) and (file := package.extractfile(member))
            }
    texts["the packages that it depends on"] = "\n".join(sorted(libraries))
    return "".join(section(f"Swagger UI {version}: {name}", text) for name, text in sorted(texts.items()))


def assets() -> str:
    return (
        "Weir's binary embeds the console's libraries and Swagger UI, under the licences below.\n"
        "packaging/notices.py writes this file.\n"
        + section("The console's libraries", (ROOT / "console/dist/licences.txt").read_text())
        + swagger_ui()
    )


def crates() -> str:
    """Each crate with its licence and source, and then each distinct text with the crates that carry it."""
    index = []
    carriers: dict[str, set[str]] = defaultdict(set)
    for crate in linked_crates():
        name, folder = f"{crate['name']} {crate['version']}", Path(crate["manifest_path"]).parent
        files = [it for it in folder.rglob("*") if LICENCE_FILE.match(it.name) and it.is_file() and it.suffix != ".rs"]
        for file in sorted(files):
            carriers[file.read_text(errors="replace").strip("\n")].add(name)
        authors = "" if files else ", ".join(crate["authors"])
        index.append("; ".join(filter(None, [f"{name}: {crate['license']}", crate["repository"], authors])))
    preface = (
        "The binary links Rust's standard library (MIT OR Apache-2.0) and these crates, all unchanged.\n"
        "Each line gives a crate's licence and where its source is. A crate that comes without a licence file\n"
        "is under the standard text of that licence, and its line names the authors that it lists.\n"
        "The texts are all those in a crate's source. The GPL and LGPL among them cover programs of xz and LZ4\n"
        "that are not linked, or are an alternative to Zstandard's BSD licence.\n\n"
    )
    texts = (section("\n".join(sorted(names)), text) for text, names in carriers.items())
    return section("Rust crates", preface + "\n".join(index)) + "".join(texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing, and fail if the file is out of date")
    mode.add_argument("--crates", action="store_true", help="print the notices of the linked Rust crates instead")
    arguments = parser.parse_args()
    path = ROOT / "THIRD-PARTY"
    if arguments.crates:
        print(crates(), end="")
    elif not arguments.check:
        path.write_text(assets())
    elif path.read_text() != assets():
        sys.exit("THIRD-PARTY is out of date; run packaging/notices.py")


if __name__ == "__main__":
    main()
