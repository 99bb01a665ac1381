"""One function for each ecosystem, which gives its recipe if the checkout has tests of that kind.

A set-up runs in every workspace, so each begins by asking whether the owner's packages will do.
"""

import re

from cyclegate.core import commands
from cyclegate.core.commands import Command
from cyclegate.usecases.init import python
from cyclegate.usecases.init.recipe import Gate, Recipe, Survey

_NODE_CONFIGURATION = (
    *("**/.npmrc", "**/jest.config.*", "**/jest.setup.*", "**/vitest.config.*"),
    *("**/vitest.setup.*", "**/vitest.workspace.*", "**/vite.config.*", "**/.mocharc.*"),
    *("**/ava.config.*", "**/babel.config.*", "**/.babelrc*", "**/node_modules/**"),
)
_NODE_INSTALLERS = {
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
}
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_OTHER_RUNNERS = re.compile(
    r"\b(pytest|tox|nox|jest|vitest|(npm|pnpm|yarn|cargo|go)\)? (run )?test)\b", re.IGNORECASE
)


def recognise(survey: Survey) -> list[Recipe]:
    found = [recipe for look in (python.recipe, _npm, _cargo, _go) if (recipe := look(survey))]
    make = _make(survey, others=bool(found))
    return [make, *found] if make else found


def is_idle(command: Command) -> bool:
    """Whether a command plainly looks at nothing, so that no work could change its verdict."""
    idle = ("true", "false", ":", "echo", "printf", "exit")
    return all(words[0].rpartition("/")[2] in idle for words in commands.calls(command))


def _npm(survey: Survey) -> Recipe | None:
    scripts = survey.table("package.json", "scripts")
    if is_idle(str(scripts.get("test", ""))):
        return None
    manifest = survey.table("package.json")
    has_packages = any(map(manifest.get, ("dependencies", "devDependencies", "workspaces")))
    locks = survey.among(_NODE_INSTALLERS)
    install = _NODE_INSTALLERS[locks[0]] if locks else "npm install --no-package-lock"
    nested = [path for path in survey.ignored if path.endswith("/node_modules")]
    run = "\n".join(str(text) for name, text in scripts.items() if "test" in name)
    return Recipe(
        name="npm",
        gate=Gate("npm", "npm test"),
        criterion=("npm", "test"),
        runner=(*_NODE_CONFIGURATION, *survey.scripts(run)),
        manifests=("**/package.json",),
        share=("node_modules", *nested) if has_packages else (),
        setup=f"test -d node_modules || {install}" if has_packages else "",
        setup_env=("NPM_CONFIG_REGISTRY", "npm_config_registry", "NODE_EXTRA_CA_CERTS"),
        env={"CI": "true"},
    )


def _cargo(survey: Survey) -> Recipe | None:
    if "Cargo.toml" not in survey.files:
        return None
    is_locked = "Cargo.lock" in survey.tracked
    locked = " --locked" if is_locked else ""
    # A command's home is thrown away, so what is downloaded has to be kept in the workspace.
    # Of two files of settings cargo reads only .cargo/config, and the tracked one may not change.
    settings = "mkdir -p .cargo && cargo vendor{} target/vendor > .cargo/config.toml"
    if ".cargo/config.toml" in survey.files:
        settings = "(cat .cargo/config.toml; echo; cargo vendor{} target/vendor) > .cargo/config"
    cached = f"cargo tree --workspace --offline{locked} > /dev/null"
    has_packages = not is_locked or "\nsource = " in survey.text("Cargo.lock")
    return Recipe(
        name="cargo",
        gate=Gate("cargo", f"cargo test --workspace --offline{locked}", "30m"),
        criterion=("cargo", "test"),
        runner=("**/.cargo/**", "**/build.rs", "rust-toolchain*"),
        manifests=("**/Cargo.toml",),
        setup=f"{cached} || {{ {settings.format(locked)}; }}" if has_packages else "",
        setup_env=("CARGO_HTTP_CAINFO", "SSL_CERT_FILE"),
    )


def _go(survey: Survey) -> Recipe | None:
    if "go.mod" not in survey.files:
        return None
    has_packages = "go.sum" in survey.files and "vendor/modules.txt" not in survey.files
    return Recipe(
        name="go",
        gate=Gate("go", "go test ./...", "30m"),
        criterion=("go", "test"),
        runner=("go.work",),
        manifests=("**/go.mod",),
        setup="GOPROXY=off go mod download || go mod vendor" if has_packages else "",
        setup_env=("GOPROXY", "GOPRIVATE", "GONOSUMDB", "GOSUMDB", "SSL_CERT_FILE"),
    )


def _make(survey: Survey, *, others: bool) -> Recipe | None:
    """None also where the target only calls a runner that has a gate of its own."""
    text = survey.text(next(iter(survey.among(_MAKEFILES)), "")).replace("\r\n", "\n")
    for target in ("test", "tests", "check"):
        rule = rf"^(?:[\w.-]+ +)*{target}(?: +[\w.-]+)* *::?(?![:=])(.*)((?:\n\t.*)*)"
        if not (found := re.search(rule, text, re.MULTILINE)):
            continue
        needs, lines = found[1].strip(), re.sub(r"\n\t[@+-]*", "\n", found[2])
        if (others and _OTHER_RUNNERS.search(lines)) or (not needs and is_idle(lines)):
            return None
        return Recipe(
            name="make",
            gate=Gate("make", f"make {target}", "30m"),
            criterion=("make", target),
            runner=("**/Makefile", "**/GNUmakefile", "**/*.mk", *survey.scripts(lines)),
        )
    return None
