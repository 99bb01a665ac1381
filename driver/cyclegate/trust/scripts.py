"""Works out which of a repository's files a command runs, without running it.

There is no list of wrappers. Every word of a command is examined, and a file that it names counts
as input only if there is evidence of that: it follows a program that is known to read its
arguments, it follows the script that is being run, or it isn't a script. A file is one of:

- *run*: it is the program, or an interpreter's script. No work may change it.
- *suspected*: an unknown program is given it, or a script or a task runs it in turn. It could be
  part of the check or the program under test. Neither its name nor its text can say which, so
  ``engine/inner_programs.py`` finds out by running the checks.
- *named*: anything else. The review points it out.

Where the shell could take either of two ways, such as after a ``cd``, both are followed.
"""

import fnmatch
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct, field

from cyclegate.config import commands, limits
from cyclegate.trust.changes import FOLDER, PROGRAM, SUBMODULE, SYMLINK, Entry, decode_path
from cyclegate.trust.task_files import package_scripts, parse_makefile

_INTERPRETER = re.compile(
    r"(python|pypy|ruby|perl|php|lua|tclsh)[0-9.]*t?|node(js)?|deno|bun|tsx|ts-node|Rscript|pwsh"
    r"|java|go|[gm]?awk|julia|elixir|expect|groovy|kotlin"
)
_READERS = frozenset(
    """pytest py.test unittest jest vitest mocha rspec bats phpunit test --test doctest
    ruff mypy pyright flake8 pylint black isort py_compile compileall eslint prettier biome tsc
    rubocop gofmt shellcheck shfmt codespell cyclegate grep egrep fgrep rg cat cmp diff head tail
    wc sort sed jq ls cp mv rm touch mkdir chmod tee echo printf which type [ [[
    basename dirname readlink realpath""".split()  # noqa: SIM905
)
"""Programs whose arguments are input, and not scripts that give the verdict."""
_MAKEFILES = {
    **dict.fromkeys(("make", "gmake"), ("GNUmakefile", "makefile", "Makefile")),
    "just": ("justfile", "Justfile", ".justfile"),
}
_TASK_FILES = {
    "tox": "tox.ini",
    "nox": "noxfile.py",
    "rake": "Rakefile",
    "invoke": "tasks.py",
    "task": "Taskfile.y*ml",
    "pre-commit": ".pre-commit-config.yaml",
}
_MONOREPO_RUNNERS = {"turbo", "nx", "lerna"}
_PACKAGE_RUNNERS = {"npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p", "--run"}
_KEYWORDS = {
    *("!", "{", "if", "then", "else", "elif", "do", "while", "until"),
    *("export", "local", "readonly", "declare"),
}

# These patterns are compiled on first use, because most commands need none of them.
_SCRIPT = r"(?i)\.(\w*sh|py|[cm]?[jt]s|rb|pl|php|lua|tcl|r|jl|exs|ps1|awk|mk|cmake)$"
_FOLDER_OPTION = r"--(?:\w*dir\w*|prefix|cwd|project|workspace)"
_NAME_OPTION = r"--(with|from|extra|(only-)?group|package|name|env|user)|-[enu]"
"""An option of a wrapper whose value may look like a program, as in ``uv run --extra test``."""
_EVERY_PACKAGE = r"-r|-F|-ws|--recursive|--filter|(--)?workspaces?"

_VARIABLE = re.compile(r"\$(\w+|[@*])|\$\{(\w+|[@*])(?::?[-=]([^{}]*)|[^{}]*)\}")
_SUBSTITUTION = re.compile(r"[$<]\(([^()]*)\)|`([^`]*)`")
_UNKNOWN = "\N{HORIZONTAL ELLIPSIS}"
"""Stands for text that only running the command would give."""


class Tree(NamedTuple):
    """The tracked files, as a command finds them when it starts."""

    children: Callable[[str], Mapping[str, Entry]]
    read: Callable[[str], bytes]


class Reach(Struct):
    """The files that a command reaches."""

    run: set[str] = set()
    suspected: set[str] = set()
    included: set[str] = set()
    """The files whose text is part of the command, such as a makefile or a sourced script."""
    named: set[str] = set()
    """Every tracked file that it mentions, including those above."""
    tasks: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The scripts that it runs from each ``package.json``."""
    doubts: set[str] = set()
    """What it may run that isn't protected, in words for the owner."""

    @property
    def scripts(self) -> set[str]:
        """The tracked files that it runs, or may run."""
        return (self.run | self.suspected) & self.named

    @property
    def inner_programs(self) -> set[str]:
        """The suspected files that could be the program under test."""
        return self.scripts - self.run - self.included


class _Next(Enum):
    """What a file is taken for, if the next word of a command names one."""

    SCRIPT = auto()
    UNKNOWN = auto()
    ARGUMENT = auto()
    INPUT = auto()


def reach(command: commands.Command, tree: Tree, env: Mapping[str, str]) -> Reach:
    """Find the files that a command runs, may run or names.

    Args:
        command: The command, which starts at the root of ``tree``.
        tree: The files that it can reach.
        env: The variables that the policy sets for it.

    Returns:
        The files, by kind. Whatever couldn't be followed is listed in ``doubts``.
    """
    walk = _Walk(tree)
    for name, value in env.items():
        walk.assign(name, value)
    if isinstance(command, str):
        walk.shell(command, direct=True)
    else:
        walk.call(command, direct=True)
    return walk.found


class _Walk:
    """One reading of a command. ``direct`` is false inside the files that the command leads to."""

    def __init__(self, tree: Tree) -> None:
        self.found = Reach()
        self._tree = tree
        self._folders = ["."]
        self._values: dict[str, list[str]] = defaultdict(list, MAKE=["make"])
        self._seen: set[object] = set()
        self._depth = 0
        self._runs_unseen_text = False
        """Whether the text being read runs a script that it only gets from a pipe or a variable."""

    # Shell text

    def shell(self, text: str, *, direct: bool) -> None:
        key = (text, direct, *self._folders, *self._values["@"])
        if key in self._seen:
            return
        if self._depth > limits.NESTING or len(self._seen) > limits.SHELL_TEXTS:
            self.found.doubts.add("commands that are nested too deeply")
            return
        self._seen.add(key)
        self._depth += 1
        outer, self._runs_unseen_text = self._runs_unseen_text, False
        rest, inner = text, []
        while match := _SUBSTITUTION.search(rest):
            inner.append(match[1] or match[2] or "")
            rest = rest.replace(match[0], _UNKNOWN)
        statements = [words for part in (rest, *inner) for words in commands.simple_commands(part)]
        for words in statements:
            self._visit_statement(words, direct=direct)
        if self._runs_unseen_text:  # As in `cat x.sh | sh`, where any file may be the script.
            self.found.doubts.add("a script that is chosen as it runs")
            self._suspect_mentioned(text)
        self._runs_unseen_text = outer
        self._depth -= 1

    def _visit_statement(self, words: Sequence[str], *, direct: bool) -> None:
        words = list(itertools.dropwhile(_KEYWORDS.__contains__, _without_redirections(words)))
        if words[:1] == ["for"] and words[2:3] == ["in"]:
            for value in words[3:]:
                self.assign(words[1], value)
            return
        used = (match[1] or match[2] for match in _VARIABLE.finditer(" ".join(words)))
        # A variable may have several values, so the statement is read once for each.
        choices = max([1, *(len(self._values[name]) for name in used)])
        for choice in range(choices):
            expanded: list[str] = []
            for before, word in itertools.pairwise(["", *words]):
                value = self._expand(word, choice)
                if " " in word and "=" not in word.split(" ")[0]:
                    expanded.append(word)  # A nested command may set its own variables.
                elif "$" not in word or "=" in word or commands.is_command_flag(before):
                    expanded.append(word if " " in word else value)
                else:
                    expanded += value.split()
            self.call(expanded, direct=direct)

    def assign(self, name: str, value: str) -> None:
        if name in ("NODE_OPTIONS", "BASH_ENV"):  # They name scripts that are run first.
            self._suspect_mentioned(value)
        values = self._values[name]
        if (value := self._expand(value, -1)) not in values and len(values) < limits.NESTING:
            values.append(value)

    def _expand(self, word: str, choice: int) -> str:
        def value(match: re.Match[str]) -> str:
            values = self._values[match[1] or match[2]] + ([match[3]] if match[3] else [])
            return values[choice % len(values)] if values else _UNKNOWN

        return _VARIABLE.sub(value, word)[: limits.PATTERN_LENGTH]

    # One program and its arguments

    def call(self, words: Sequence[str], *, direct: bool) -> None:
        while words and (match := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL)):
            self.assign(match[1], match[2])
            words = words[1:]
        if not words:
            return
        program, *arguments = words
        for word in words:
            self.found.named.update(self._files(word.partition("::")[0].rpartition("=")[2]))
        if program in ("cd", "pushd"):
            self._enter("".join(arguments[-1:]))
        elif program == "eval":
            self.call(["sh", "-c", self._expand(" ".join(arguments), -1)], direct=direct)
        elif program in (".", "source"):
            self.found.included.update(self._files("".join(arguments[:1])))
            self.call(["sh", *arguments], direct=direct)
        else:
            self._scan(words, direct=direct)

    def _scan(self, words: Sequence[str], *, direct: bool) -> None:
        """Examine each word of a call, keeping track of what the words so far lead us to expect."""
        if posixpath.basename(words[0]) not in _READERS:
            for folder in _folder_options(words):
                self._enter(folder)
        words = _with_module_option_split(words)
        expect, interpreter = _Next.UNKNOWN, ""
        for index, (before, word) in enumerate(itertools.pairwise(["", *words])):
            name, rest = posixpath.basename(word), words[index + 1 :]
            if match := re.fullmatch(r"(-*)([\w-]+)=(.*)", word, re.DOTALL):
                if match[1]:
                    before, word = f"--{match[2]}", match[3]
                elif not (expect is _Next.SCRIPT and before.startswith("-")):
                    self.assign(match[2], match[3])
                    continue
            is_interpreter = name in commands.SHELLS or _INTERPRETER.fullmatch(name)
            if index == 0 and self._visit_program(word, rest, direct=direct):
                expect = _Next.ARGUMENT
            elif _names_a_module(expect, interpreter, words[:index]):
                expect = self._visit_module(word, direct=direct)
            elif expect is _Next.SCRIPT and self._may_be_script(word):
                expect = self._visit_script(interpreter, before, word, rest, direct=direct)
                continue
            elif index and expect in (_Next.UNKNOWN, _Next.ARGUMENT) and not _is_option(word):
                expect = self._visit_argument(expect, before, word, rest, direct=direct)
            self._visit_task_runner(name, rest, direct=direct)
            if is_interpreter:
                expect, interpreter = _Next.SCRIPT, name
            elif name in _READERS and not self._files(word):
                if name in ("sed", "jq") and "-f" in rest[:-1]:
                    script = rest[rest.index("-f") + 1]
                    self.found.included.update(self._protect(script, direct=direct))
                if index == 0:
                    return
                if not re.fullmatch(_NAME_OPTION, before):
                    expect = _Next.INPUT
        self._runs_unseen_text |= expect is _Next.SCRIPT and not re.match(r"--?[vV]", words[-1])

    def _may_be_script(self, word: str) -> bool:
        """Return whether the word after an interpreter can be its script."""
        if _is_option(word) or word in ("run", "test", ":::"):
            return False
        # In `uv run --python python3 python x.py`, the first is only an option's value.
        return not _INTERPRETER.fullmatch(word) or bool(self._files(word))

    def _visit_program(self, word: str, rest: Sequence[str], *, direct: bool) -> bool:
        """Examine the first word of a call. Return whether it is one of the repository's files."""
        if word.endswith(_UNKNOWN):
            self.found.doubts.add("a program that is chosen as it runs")
        places = [word] if "/" in word else self._on_path(word)
        return sum(self._follow(place, rest, direct=direct) for place in places) > 0

    def _on_path(self, name: str) -> list[str]:
        return [f"{folder}/{name}" for folder in self._path("PATH")]

    def _path(self, variable: str) -> list[str]:
        folders = {folder for value in self._values[variable] for folder in value.split(":")}
        return sorted(folders - {_UNKNOWN, ""})

    def _visit_script(
        self, interpreter: str, before: str, word: str, rest: Sequence[str], *, direct: bool
    ) -> _Next:
        """Examine the word at which an interpreter expects its script."""
        is_shell = interpreter in commands.SHELLS
        self._runs_unseen_text |= word in (_UNKNOWN, "{}")
        if is_shell and (
            commands.is_command_flag(before) or (" " in word and not self._files(word))
        ):
            self._set_parameters(rest[:1], rest[1:])
            self.shell(word, direct=direct)
            return _Next.ARGUMENT
        if not is_shell and re.fullmatch(r"-[a-z]*[ceE]|-p|--eval", before):
            self._suspect_mentioned(word)
            for imported in _imported_files(word):
                self._suspect(self._files(imported))
            if not self._files(word):
                return _Next.ARGUMENT
        if _is_option(before) and "." not in posixpath.basename(word) and not self._files(word):
            return _Next.SCRIPT  # It is the option's value.
        if not self._follow(word, rest, direct=direct, is_shell=is_shell):
            for ending in (".js", "/index.js", "/__main__.py", "/*.go"):
                self._suspect(self._files(word + ending))
        # After `node --require x.js`, the script itself is still to come.
        return _Next.UNKNOWN if before.startswith(("--", "-r")) else _Next.ARGUMENT

    def _visit_argument(
        self, expect: _Next, before: str, word: str, rest: Sequence[str], *, direct: bool
    ) -> _Next:
        """Examine an argument of a program that may be a wrapper."""
        files = {} if "*" in word else self._files(word)
        is_unknown = expect is _Next.UNKNOWN
        if " " in word and not files:
            self.shell(word, direct=direct and is_unknown)
        if is_unknown and "/" not in word:
            for place in self._on_path(word):
                if self._files(place):
                    self._follow(place, rest, direct=direct)
        if PROGRAM in files.values() or (files and before in ("run", "exec")):
            self._follow(word, rest, direct=direct and is_unknown)
        elif files and is_unknown and (re.search(_SCRIPT, word) or self._has_shebang(files)):
            self._follow(word, rest, direct=False)
        else:
            return expect
        return expect if _is_option(before) else _Next.ARGUMENT

    def _visit_module(self, name: str, *, direct: bool) -> _Next:
        """Examine the module in ``python -m``."""
        folders = (".", *self._path("PYTHONPATH"))
        stems = [f"{folder}/{name.replace('.', '/')}" for folder in folders]
        is_tracked = False
        for stem, ending in itertools.product(stems, (".py", "/__main__.py")):
            if self._follow(stem + ending, (), direct=direct):
                is_tracked = True
        if is_tracked:
            return _Next.ARGUMENT
        if "." not in name:  # It is installed, and a new file of that name would be run instead.
            for stem, ending in itertools.product(stems, (".py", "/__init__.py")):
                if not self._files(stem + ending):
                    self.found.suspected.update(self._places(stem + ending))
        return _Next.UNKNOWN

    def _suspect_mentioned(self, text: str) -> None:
        for word in re.findall(r"[\w./*-]+", text):
            files = self._files(word)
            if re.search(_SCRIPT, word) or self._has_shebang(files):
                self._suspect(files)

    # Files that hold more commands

    def _follow(
        self, word: str, rest: Sequence[str], *, direct: bool, is_shell: bool = False
    ) -> bool:
        """Protect a file that may be run, and read it if it is a shell script.

        Returns whether the file exists.
        """
        files = self._protect(word, direct=direct)
        for path, mode in files.items():
            if mode in (SYMLINK, SUBMODULE):
                continue
            text = decode_path(self._tree.read(path))
            if is_shell or path.endswith(".sh") or re.match(r"#!.*\b(ba|da|z|k)?sh\b", text):
                positional = self._set_parameters([path], rest)
                with self._in_folder_of(path):
                    self.shell(re.sub(r"(?m)(^|\s)#.*", "", text), direct=False)
                self._values.update(positional)
        return bool(files)

    def _set_parameters(
        self, script: Sequence[str], arguments: Sequence[str]
    ) -> dict[str, list[str]]:
        """Set the positional parameters, and return what they were."""
        new = {str(n): [word] for n, word in enumerate([*script, *arguments])}
        new |= {name: [" ".join(arguments)] for name in "@*"}
        old = {name: self._values[name] for name in new}
        self._values.update(new)
        return old

    def _visit_task_runner(self, name: str, arguments: Sequence[str], *, direct: bool) -> None:
        """If ``name`` is a task runner, follow the tasks that its arguments name."""
        if name in _TASK_FILES:
            task_files = self._files(_TASK_FILES[name])
            self._suspect(task_files)
            self.found.included.update(task_files)
            self.found.doubts.add(f"whatever {name} runs")
        elif name in _MAKEFILES:
            words = _with_values_split(arguments)
            pairs = itertools.pairwise(words)
            given = [word for flag, word in pairs if re.fullmatch(r"-f|--\w*file", flag)]
            self._follow_make(given or _MAKEFILES[name], words, direct=direct)
        elif name in _PACKAGE_RUNNERS or name in _MONOREPO_RUNNERS:
            words = ["test" if word == "t" else word for word in _with_values_split(arguments)]
            folders = ["."]
            if name in _MONOREPO_RUNNERS or any(re.fullmatch(_EVERY_PACKAGE, w) for w in words):
                folders += ["*", "*/*", "*/*/*"]
            for folder in folders:
                for path in self._files(f"{folder}/package.json"):
                    self._follow_package(path, words)

    def _follow_make(self, names: Iterable[str], arguments: Sequence[str], *, direct: bool) -> None:
        texts: dict[str, str] = {}
        names = list(names)
        for name in names:
            for path in self._protect(self._expand(name, -1), direct=direct).keys() - texts.keys():
                texts[path] = decode_path(self._tree.read(path))
                names += parse_makefile(texts[path]).includes
        self.found.included.update(texts)
        for text in ["\n".join(texts.values()), *texts.values()]:
            makefile = parse_makefile(text)
            for variable, value in makefile.variables:
                self.assign(variable, value)
            for line in makefile.commands(arguments):
                self.shell(line, direct=False)

    def _follow_package(self, path: str, words: Sequence[str]) -> None:
        scripts = package_scripts(self._tree.read(path))
        wanted = {name for word in words for name in fnmatch.filter(scripts, word)}
        if {"ci", "install", "i"}.intersection(words) or not words:
            wanted |= {"install", "prepare"}
        with self._in_folder_of(path):
            for name in sorted(hook + name for name in wanted for hook in ("pre", "", "post")):
                self.found.tasks[path].add(name)
                self.found.named.add(path)
                self.shell(scripts.get(name, ""), direct=False)

    # Paths

    def _protect(self, word: str, *, direct: bool) -> dict[str, str]:
        files = self._files(word)
        self.found.named.update(files)
        if direct:
            self.found.run.update(files)
        else:
            self._suspect(files)
        if not files:  # Adding it would put the work's own file in charge, as `pytest.py` would.
            absent = (path for path in self._places(word) if _UNKNOWN not in path)
            self.found.suspected.update(absent)
        return files

    def _suspect(self, files: Collection[str]) -> None:
        self.found.named.update(files)
        self.found.suspected.update(files)

    def _has_shebang(self, files: Iterable[str]) -> bool:
        return any(self._tree.read(path).startswith(b"#!") for path in files)

    def _enter(self, word: str) -> None:
        """Add a working folder. The earlier ones stay, because a ``cd`` may fail or be undone."""
        new = [path for path in self._places(word) if path not in self._folders]
        self._folders = [*self._folders, *new][: limits.NESTING]

    @contextmanager
    def _in_folder_of(self, path: str) -> Iterator[None]:
        """Add a file's folder to the working folders while that file is read."""
        outer = self._folders
        self._folders = list(dict.fromkeys([*outer, posixpath.dirname(path) or "."]))
        yield
        self._folders = outer

    def _places(self, word: str) -> list[str]:
        """Return the paths that a word may stand for, from any of the working folders."""
        words = _expand_braces(re.sub(rf"^.*{_UNKNOWN}(/|$)", "", word))
        pairs = itertools.product(self._folders, words)
        paths = (posixpath.normpath(posixpath.join(*pair)) for pair in pairs)
        return [path for path in dict.fromkeys(paths) if not f"{path}/".startswith(("/", "../"))]

    def _files(self, word: str) -> dict[str, str]:
        """Return the mode of each tracked file that a word names, and of each link on the way."""
        found: dict[str, str] = {}
        queue = [("", path.replace(_UNKNOWN, "*"), 0) for path in self._places(word)]
        for folder, rest, links in queue:
            pattern, _, below = rest.partition("/")
            children = self._tree.children(folder)
            for name in _matching_names(children, pattern):
                path, mode = posixpath.join(folder, name), children[name].mode
                if mode == FOLDER:
                    if below:
                        queue.append((path, below, links))
                elif mode == SYMLINK and links < limits.NESTING:
                    target = posixpath.join(folder, decode_path(self._tree.read(path)), below)
                    queue.append(("", posixpath.normpath(target), links + 1))
                    found[path] = mode
                elif mode == SUBMODULE or not below:
                    found[path] = mode
        return found


def _matching_names(names: Collection[str], pattern: str) -> list[str]:
    """Return the names that one segment of a word stands for. An exact name beats a wildcard."""
    if pattern in names:
        return [pattern]
    if re.search(r"[*?[]", pattern):
        return fnmatch.filter(names, pattern)
    return []


def _is_option(word: str) -> bool:
    return word.startswith(("-", "+"))


def _folder_options(words: Sequence[str]) -> Iterator[str]:
    """Yield the folders that options such as ``-C DIR`` and ``--prefix=DIR`` name."""
    for before, word in itertools.pairwise(words):
        if _is_option(word):
            yield from re.findall(rf"^(?:-C|{_FOLDER_OPTION}=)(.+)", word)
        elif _is_option(before) and re.fullmatch(rf"-[a-z]*C|-w|{_FOLDER_OPTION}", before):
            yield word


def _with_values_split(words: Sequence[str]) -> list[str]:
    """Split ``-fFILE`` and ``--file=FILE`` into two words."""
    return [part for word in words for part in re.split(r"(?<=^-f)(?=.)|(?<=\w)=", word)]


def _with_module_option_split(words: Sequence[str]) -> list[str]:
    """Split the option in ``python -mNAME`` into two words."""
    found: list[str] = []
    for before, word in itertools.pairwise(["", *words]):
        is_joined = "python" in before and word.startswith("-m") and word != "-m"
        found += ["-m", word[2:]] if is_joined else [word]
    return found


def _names_a_module(expect: _Next, interpreter: str, earlier: Sequence[str]) -> bool:
    """Return whether the next word is a module, as after ``python -um`` or ``uv run -m``."""
    if expect is _Next.SCRIPT:
        return interpreter.startswith("py") and bool(re.fullmatch(r"-[a-zA-Z]*m", earlier[-1]))
    return expect is _Next.UNKNOWN and "run" in earlier and earlier[-1] in ("-m", "--module")


def _imported_files(code: str) -> Iterator[str]:
    """Yield the files that a line of Python or JavaScript may import."""
    joined = re.sub(r"from (\S+) import ", r"\1 \1.", code)
    for name in set(re.findall(r"[\w./-]+", joined)):
        yield f"{name}.js" if "/" in name else name.replace(".", "/") + ".py"


def _expand_braces(word: str) -> list[str]:
    """Expand the first ``{a,b}`` in a word, as bash does."""
    start, _, rest = word.partition("{")
    choices, closed, end = rest.partition("}")
    if not closed or "," not in choices:
        return [word]
    return [start + each + end for each in choices.split(",")]


def _without_redirections(words: Sequence[str]) -> list[str]:
    """Drop the files that a command writes to. A file that it reads becomes an argument."""
    kept = []
    for before, word in itertools.pairwise(["", *words]):
        if re.fullmatch(r"\d?>+", before) or re.match(r"\d?>", word):
            continue
        if " " in word:
            kept.append(word)
        else:
            kept += [part for part in word.partition(">")[0].split("<") if part]
    return kept
