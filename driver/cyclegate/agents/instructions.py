"""Gives a reviewing agent the base's instructions and settings, and none that the work wrote.

Coding agents obey files that they find in a checkout, at any depth, such as ``AGENTS.md``. So a
reviewer's checkout has the base's version of each such file, and of whatever those pull in. The
reviewer still sees what the work did to them, in the diff.
"""

import posixpath
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.trust.changes import SUBMODULE, SYMLINK, Entry, Oid

_NAMES = (
    *("agents.md", "agents.*.md", "agent.md", "claude.md", "claude.*.md", "gemini.md", "qwen.md"),
    *("context.md", "conventions.md", "copilot-instructions.md", "*.instructions.md"),
    *(".agents", ".claude", ".codex", ".gemini", ".opencode", ".qwen", ".cursor", ".windsurf"),
    *(".aider*", ".claude.json", ".mcp.json", "opencode.json", "opencode.jsonc", ".goosehints"),
    *(".cursorrules", ".windsurfrules", ".clinerules", ".geminiignore", ".cursorignore"),
    ".env",  # Gemini CLI and aider take their settings from it, the model's address included.
)
"""The files and folders that agents read by themselves, in lower case."""
_NAME = re.compile("|".join(re.escape(name).replace(r"\*", ".*") for name in _NAMES), re.DOTALL)
_PROSE = (".md", ".mdc", ".mdx", ".markdown", ".rst", ".txt")
_WORD = re.compile(r"@?[\w.*/-]*[\w*]")


def is_instruction(path: str) -> bool:
    """Return whether an agent would read this path by itself, or a folder above it."""
    return any(_NAME.fullmatch(name) for name in path.lower().split("/"))


def restore(git: Git, base: Oid, tree: Oid) -> tuple[Oid, list[str]]:
    """Return the tree with the base's instructions, and the paths at which that changes it."""
    changes = trees.changes(git, base, tree)
    everything = trees.changes(git, trees.empty_tree(git), base)
    files = {change.path: change.new for change in everything if change.new}
    obeyed = _obeyed_paths(git, files, {*files, *(change.path for change in changes)})
    restored = {change.path: change.old for change in changes if change.path in obeyed}
    # A file of the work's may stand where the base has a folder, so delete before adding.
    without = trees.edit(git, tree, dict.fromkeys(restored))
    originals = {path: entry for path, entry in restored.items() if entry}
    return trees.edit(git, without, originals), sorted(restored)


def _obeyed_paths(git: Git, files: dict[str, Entry], paths: Collection[str]) -> set[str]:
    """Return the paths that are instructions, or that the base's instructions lead to.

    Links and imports are followed to any depth. A path that is only mentioned isn't searched
    further, since that would soon cover every document.
    """
    loaded = {path for path in paths if is_instruction(path)}
    mentioned: set[str] = set()
    pending = list(loaded)
    for path in pending:
        if path not in files or files[path].mode == SUBMODULE:
            continue
        [content] = trees.read_blobs(git, [files[path].oid])
        text, folder = content.decode(errors="replace"), posixpath.dirname(path)
        if files[path].mode == SYMLINK:
            target = posixpath.normpath(posixpath.join(folder, text))
            imported = {each for each in paths if f"{each}/".startswith(f"{target}/")}
        else:
            words = set(_WORD.findall(text))
            imports = [word[1:] for word in words if word.startswith("@")]
            imported = set(_named_paths(imports, folder, paths))
            mentioned.update(_mentioned_paths(path, words, paths))
        pending += imported - loaded
        loaded |= imported
    return loaded | mentioned


def _named_paths(words: Collection[str], folder: str, paths: Collection[str]) -> Iterator[str]:
    for word in words:
        for start in ("", folder):
            if (path := posixpath.normpath(posixpath.join(start, word))) in paths:
                yield path


def _mentioned_paths(source: str, words: Collection[str], paths: Collection[str]) -> Iterator[str]:
    """Yield the documents that a file mentions or, for settings, any script that they name too."""
    folder = posixpath.dirname(source)
    documents = [word for word in words if word.lower().endswith(_PROSE)]
    if source.lower().endswith(_PROSE):
        yield from _named_paths(documents, folder, paths)
        return
    # A hook's script is often written as "$PROJECT_DIR/scripts/check.sh".
    below_a_variable = [word.partition("/")[2] for word in words]
    yield from _named_paths([*words, *below_a_variable], folder, paths)
    # A setting may be a pattern, or the name of a file to load from every folder.
    for word in documents:
        pattern = word.removeprefix("./").replace("**/", "*")
        yield from (path for path in paths if fnmatchcase(f"/{path}", f"*/{pattern}"))
