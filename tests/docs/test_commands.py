"""Runs or parses the commands and configurations that the README and the manual show.

It needs the binary in `$CARGO_TARGET_DIR/debug`, and the public data sets in `$WEIR_TEST_DATA`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent.parent
WEIR = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "debug/weir"
PAGES = {page.stem: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# Every other command of a page is run.
NOT_RUN = re.compile(
    r"""(\w+=\S+\ )?(cargo|benches/run)\b  # builds or measures
    | sudo\  # changes the machine
    | .*weir-\S+-linux  # needs an archive, which packaging/release tries
    | weir\ demo[^&]*$  # tests/e2e runs each demo
    | weir\ job\ .*--reset  # a run for every day up to today
    """,
    re.VERBOSE,
)
NEEDS_A_CLUSTER = "ballista"
SERVER = re.compile(r"(weir (?:.* )?(?:run|demo .*)) &(?: +#.*)?")
ENDLESS = re.compile(r"curl -N|--live")
UNKNOWN = ("check", "--no-such-option")
USAGE_ERROR = 2

# For pages that show some keys without their section.
SECTIONS = {
    "floods": '[views.flood]\nkind = "runoff"\ninput = "rain"\n',
    "networks": '[views.clusters]\nkind = "lisa"\ninput = "readings"\n',
}


def blocks(page: str, languages: str) -> list[str]:
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def commands(page: str) -> Iterator[tuple[str, str | None]]:
    """Each command, and after a `$` prompt the output that is shown for it."""
    for block in blocks(page, "sh|console"):
        joined = block.replace("\\\n", "")
        if joined.startswith("$ "):
            yield from re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", joined, re.MULTILINE)
        else:
            yield from ((line, None) for line in joined.splitlines() if line)


def script(page: str) -> list[str]:
    def line(command: str, shown: str | None) -> str:
        if shown is not None:
            return f'shown=$({command})\n[ "$shown" = {shlex.quote(shown.rstrip())} ]'
        if server := SERVER.fullmatch(command):
            return f"serve {server[1]}"
        if ENDLESS.search(command):
            return f"timeout 1 bash -o pipefail -c {shlex.quote(command)} || [ $? = 124 ]"
        return command

    return [line(*it) for it in commands(page) if page != NEEDS_A_CLUSTER and not NOT_RUN.match(it[0])]


def run(lines: list[str], folder: Path) -> None:
    """Runs them with a loopback of their own, so the usual ports are free, and ends all that they started."""
    shutil.copytree(ROOT / "configs", folder / "configs", ignore=shutil.ignore_patterns("data"))
    (folder / ".curlrc").write_text("fail-with-body\nno-progress-meter\n")
    environment = {
        "PATH": f"{WEIR.parent}:{os.environ['PATH']}",
        "HOME": str(folder),
        "TESTS": str(TESTS),
        "WEIR_TEST_DATA": str(Path(os.environ["WEIR_TEST_DATA"]).resolve()),
    }
    text = "\n".join(["ip link set lo up", 'source "$TESTS/scenes.sh"', *lines])
    apart = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child"]
    shell = ["bash", "-euxo", "pipefail", "-c", text]
    subprocess.run(apart + shell, cwd=folder, env=environment, stdin=subprocess.DEVNULL, timeout=180, check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if script(page)])
def test_a_pages_commands_run(page: str, tmp_path: Path) -> None:
    before, after = (f"if declare -F {when}_{page}; then {when}_{page}; fi" for when in ("before", "after"))
    run([before, *script(page), after], tmp_path)


@pytest.mark.parametrize("name", ["fleet", "sensors"])
def test_a_shipped_configuration_stores_a_row(name: str, tmp_path: Path) -> None:
    run([f"run_{name}"], tmp_path)


def weir(arguments: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([WEIR, *arguments], cwd=folder, capture_output=True, text=True, timeout=60, check=False)


def calls(line: str) -> Iterator[list[str]]:
    """The arguments of each `weir` in a command line."""
    words = shlex.shlex(
        re.sub(r"^(cargo run .*?--|sudo -u weir weir) ", "weir ", line), punctuation_chars=True, posix=True
    )
    words.whitespace_split = True
    command: list[str] = []
    for word in [*words, "|"]:
        if word not in ("|", "&", "&&", ">", ";"):
            command.append(word)
            continue
        if command[:1] == ["weir"]:
            yield command[1:]
        command = []


def test_every_command_line_parses(tmp_path: Path) -> None:
    lines = {command for page in PAGES for command, _ in commands(page)}
    lines |= {span for text in PAGES.values() for span in re.findall(r"`(weir [^`]+)`", text)}
    found = {tuple(arguments) for line in lines for arguments in calls(line)}
    assert {("demo", "water"), ("rebuild-catalog",), ("import", "signal", "-")} <= found
    # The parser refuses what it does not know before it comes to a last `--help`.
    results = {it: weir([*it, "--help"], tmp_path) for it in [*found, UNKNOWN]}
    refused = {arguments: it.stderr for arguments, it in results.items() if it.returncode == USAGE_ERROR}
    assert refused.keys() == {UNKNOWN}, refused


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {inline(it)}" for key, it in value.items()) + "}"
    return f"[{', '.join(map(inline, value))}]" if isinstance(value, list) else json.dumps(value)


def section(name: str, keys: dict[str, Any]) -> str:
    return f"[{name}]\n" + "".join(f"{key} = {inline(value)}\n" for key, value in keys.items())


def configurations(block: str) -> Iterator[str]:
    """One for each section, which comes last. A view's keys are read only if its inputs exist."""
    stream = {"columns": ["id text", "time timestamp"], "key": "id", "time": "time"}
    for group, table in tomllib.loads(block).items():
        if not all(isinstance(keys, dict) for keys in table.values()):
            yield section(group, table)
            continue
        for name, keys in table.items():
            inputs = keys["input"] if group == "views" else []
            streams = (section(f"streams.{it}", stream) for it in ([inputs] if isinstance(inputs, str) else inputs))
            yield "".join(streams) + section(f"{group}.{name}", keys)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_a_pages_configurations_have_known_keys(page: str, tmp_path: Path) -> None:
    """Weir names the first key that it cannot read. If that is one added at the end, it has read all the others."""
    for block in blocks(page, "toml"):
        for text in configurations(block if re.search(r"^\[", block, re.MULTILINE) else SECTIONS[page] + block):
            (tmp_path / "weir.toml").write_text(text + "zzz = 0\n")
            assert re.search(r"(unknown|no) (field|key) `zzz`", weir(["check"], tmp_path).stderr), text
