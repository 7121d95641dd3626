"""Keeps the config reference current. `python -m tests.test_docs` rewrites its tables."""

import dataclasses
import json
import re
from pathlib import Path

from tf_summarizer.config import Data, Decode, Family, Group, Monitor, Size, Train
from tf_summarizer.config.families import BUILT_IN
from tf_summarizer.config.plain import to_plain
from tf_summarizer.config.schema import declared_types, describe_type

ROOT = Path(__file__).parent.parent
PAGE, START = ROOT / "docs/config.md", "## Keys\n"


def tables():
    lines, shown = [START], {}
    for section in (Family, *BUILT_IN, Size, Data, Train, Group, Monitor, Decode):
        lines += [f"### `{section._prefix[:-1]}`: {section.__name__}", "", section.__doc__, ""]
        lines += ["| Key | Default | Meaning |", "| --- | --- | --- |"]
        shared = {}
        for field in dataclasses.fields(section):
            kind = describe_type(declared_types(section)[field.name])
            choices = (
                " One of " + ", ".join(f"`{word}`" for word in re.findall("'(.+?)'", kind)) + "."
                if "'" in kind
                else ""
            )
            default = "unset" if field.default is None else f"`{json.dumps(to_plain(field.default))}`"
            meaning = f"{field.metadata['doc']}{choices}"
            first = shown.setdefault((section._prefix, field.name, default, meaning), section)
            if first is section:
                lines.append(f"| `{field.name}` | {default} | {meaning} |")
            elif first is not Family:
                shared.setdefault(first.__name__, []).append(f"`{field.name}`")
        lines += [f"| {', '.join(names)} | | As in `{first}`. |" for first, names in shared.items()]
        lines.append("")
    return "\n".join(lines)


def prose(page):
    """Code can look like a link, and a shell comment like a heading."""
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_config_reference_is_current():
    assert PAGE.read_text("utf-8").endswith(tables())


def test_every_page_is_in_the_readme_and_every_link_leads_somewhere():
    pages = sorted((ROOT / "docs").glob("*.md"))
    assert all(f"docs/{page.name}" in (ROOT / "README.md").read_text("utf-8") for page in pages)
    for page in [ROOT / "README.md", *pages]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            file = page.parent / (target or page.name)
            assert file.exists(), (page.name, target)
            assert not anchor or anchor in anchors(file), (page.name, target, anchor)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").split(START)[0] + tables(), "utf-8")
