"""Lets the pages be written for a git host, and still make a whole site.

The README becomes the home page, and any other file or folder outside docs/ that a page links to gets a page too.
"""

from __future__ import annotations

import ast
import posixpath
import re
import shutil
import tempfile
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).resolve().parents[1]
AT_THE_ROOT = {"README.md": "index.md", "CONTRIBUTING.md": "CONTRIBUTING.md", "CHANGELOG.md": "CHANGELOG.md"}
# Code is matched first, so that k[n, g](...) is not taken for a link.
LINK = re.compile(r"^```(?s:.*?)^```|`[^`\n]*`|(?<=\]\()(?P<path>[\w./-]+)(?=[#)])", re.MULTILINE)
LANGUAGES = {".py": "python", ".c": "c", ".cu": "cuda", ".toml": "toml", ".json": "json", ".xml": "xml"}

_packages = tempfile.TemporaryDirectory(prefix="accel-docs-")
# The path in the repository of each page in the site.
_origins: dict[str, str] = {}


@event_priority(100)
def on_config(config: MkDocsConfig) -> None:
    """Lay the source out as a wheel does, so that mkdocstrings finds accel.algorithms."""
    package = Path(_packages.name, "accel")
    shutil.rmtree(package, ignore_errors=True)
    for folder, target in (("accel", package), ("algorithms", package / "algorithms")):
        shutil.copytree(ROOT / folder, target, ignore=shutil.ignore_patterns("__pycache__"))
    config.plugins["mkdocstrings"].config.handlers["python"]["paths"] = [_packages.name]


def _resolved(link: str, origin: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(origin), link))


def _in_site(path: str) -> str:
    if path.startswith("docs/") and not path.startswith("docs/samples"):
        return path.removeprefix("docs/")
    return AT_THE_ROOT.get(path) or f"source/{path.replace('/.', '/').lstrip('.')}.md"


def _summary(path: Path) -> str:
    text = path.suffix == ".py" and ast.get_docstring(ast.parse(path.read_text("utf-8")))
    return f": {text.splitlines()[0]}" if text else ""


def _page_of(path: str) -> str:
    source = ROOT / path
    if path in AT_THE_ROOT:
        return source.read_text("utf-8")
    if source.is_dir():
        files = sorted(file for file in source.iterdir() if file.is_file())
        body = "\n".join(f"- [`{file.name}`]({source.name}/{file.name}){_summary(file)}" for file in files)
    else:
        body = f"```{LANGUAGES.get(source.suffix, 'text')}\n{source.read_text('utf-8')}```"
    return f"# `{path}`\n\n{body}\n"


def on_files(files: Files, config: MkDocsConfig) -> None:
    files.append(File.generated(config, "highlighting.css", content=HtmlFormatter().get_style_defs(".highlight")))
    _origins.clear()
    _origins.update({file.src_uri: f"docs/{file.src_uri}" for file in files.documentation_pages()})
    unread = list(files.documentation_pages())

    def add(path: str) -> None:
        inclusion = InclusionLevel.INCLUDED if path in AT_THE_ROOT else InclusionLevel.NOT_IN_NAV
        file = File.generated(config, _in_site(path), content=_page_of(path), inclusion=inclusion)
        _origins[file.src_uri] = path
        files.append(file)
        unread.append(file)

    for path in AT_THE_ROOT:
        add(path)
    while unread:
        page = unread.pop()
        for link in filter(None, LINK.findall(page.content_string)):
            path = _resolved(link, _origins[page.src_uri])
            # A link to nothing is left for MkDocs to report.
            if not files.get_file_from_path(_in_site(path)) and (ROOT / path).exists():
                add(path)


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def relinked(found: re.Match[str]) -> str:
        if not found["path"]:
            # In a table, a git host wants a bar in code escaped, and MkDocs does not.
            return found[0] if "\n" in found[0] else found[0].replace("\\|", "|")
        target = _in_site(_resolved(found["path"], _origins[page.file.src_uri]))
        return posixpath.relpath(target, posixpath.dirname(page.file.src_uri))

    return LINK.sub(relinked, markdown)
