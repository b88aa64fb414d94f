#!/usr/bin/env python3
"""Fills the manual's tables of configuration keys and SQL functions from comments in the code.

A table follows a marker, and keeps its two heading lines:

    <!-- keys FILE STRUCT [KEY] -->   the struct's keys, or those from KEY to the next blank line
    <!-- functions FILE -->           the file's SQL functions

A key's `///` comment gives its meaning, and ends in "Required." or "Default: VALUE."
A function's `//` comment is "`name(arguments)`: What it gives."
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TABLE = re.compile(r"^(<!-- (keys|functions) (.+) -->\n\|.*\n\|.*\n)(?:\|.*\n)*", re.MULTILINE)
STRICT_STRUCT = re.compile(r"deny_unknown_fields.*\n(?:#.*\n)*(?:pub\S* )?struct (\w+)")
FIELD = re.compile(r"((?: *(?://|#\[).*\n)*) *(?:pub\S* )?(?:r#)?(\w+): (.+),\n")
FUNCTION = re.compile(r'((?: *//.*\n)*) *(?:scalar|of_time)\(\s*"(\w+)"')

# These refuse unknown keys too, but read requests and arguments.
NOT_CONFIGURATION = re.compile(
    r"simulate/.*|notify/src/alerts/.*|sql/src/spatial/.*|serving/.* (ActionBody|Periods|Row|Selection|Spelling|WithParameters)"
)


def comment(lines: str, mark: str) -> str:
    return " ".join(re.findall(rf"^ *{mark} (.*)", lines, re.MULTILINE))


def row(*cells: str) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in (it.replace("|", r"\|") for it in cells)) + "\n"


def keys(file: str, struct: str) -> Iterator[dict[str, str]]:
    """Each key's row, in the groups that blank lines part."""
    found = re.search(rf"struct {struct} {{\n(.*?)^}}", (ROOT / file).read_text(), re.MULTILINE | re.DOTALL)
    if not found:
        sys.exit(f"{file} has no struct {struct}")
    for group in re.split(r"(?<=\n)\n", found[1]):
        rows = {}
        for above, name, kind in FIELD.findall(group):
            # The keys that all views share have a struct and a table of their own.
            if kind == "Shared" or "#[serde(skip)]" in above:
                continue
            key = renamed[1] if (renamed := re.search(r'rename = "(\w+)"', above)) else name
            parts = re.fullmatch(r"(.+)\. (?:Required|Default: (.+))\.", comment(above, "///"))
            if not parts:
                sys.exit(f'{file}: `{key}` of {struct} needs a comment that ends in "Required." or "Default: VALUE."')
            rows[key] = row(f"`{key}`", parts[2] or "", parts[1])
        yield rows


def functions(file: str) -> dict[str, str]:
    rows = {}
    for above, name in FUNCTION.findall((ROOT / file).read_text()):
        parts = re.fullmatch(rf"(`{name}\(.*?\)`): (.+)\.", comment(above, "//"))
        if not parts:
            sys.exit(f'{file}: {name} needs a comment of the form "`{name}(arguments)`: What it gives."')
        rows[name] = row(parts[1], parts[2])
    return rows


def defined() -> Iterator[str]:
    """Every key and function that must be in a table."""
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.rs"]
    for file in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        for struct in STRICT_STRUCT.findall((ROOT / file).read_text()):
            if not NOT_CONFIGURATION.fullmatch(f"{file} {struct}"):
                yield from (f"{file} {struct} {key}" for group in keys(file, struct) for key in group)
        if file.startswith("sql/src/functions/"):
            yield from (f"{file} {name}" for name in functions(file))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is out of date")
    check = parser.parse_args().check
    missing = set(defined())

    def fill(table: re.Match[str]) -> str:
        owner, first = table[3].split()[:2], table[3].split()[2:]
        groups = keys(*owner) if table[2] == "keys" else [functions(*owner)]
        rows = {name: it for group in groups if not first or list(group)[:1] == first for name, it in group.items()}
        if not rows:
            sys.exit(f"nothing matches the marker `{table[3]}`")
        missing.difference_update(" ".join([*owner, name]) for name in rows)
        return table[1] + "".join(rows.values())

    problems = []
    for page in sorted(ROOT.glob("docs/*.md")):
        old = page.read_text()
        if (new := TABLE.sub(fill, old)) == old:
            continue
        if check:
            problems.append(f"docs/{page.name} is out of date; run docs/generate.py")
        else:
            page.write_text(new)
    problems += (f"no table has {name}" for name in sorted(missing))
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
