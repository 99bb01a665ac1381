"""A server that runs the loop for a forge, and a maintainer's clone."""

import json

from tests.agents.scripted import BACKLOG, TEST, hire
from tests.world import FIXED, World

ID = "issue-1"
QUESTION = {"outcome": "needs-decision", "summary": "Should it be 2, @everyone?"}
ANSWER = {"summary": "It was off by one. Closes #9", "message": "Make it 2 [skip ci]\n\nFixes #9"}

# It asks if a report says "Unsure". It adds a comment to the code for each WISH that it is given.
AGENT = f"""\
task=$(cat); echo "$task" | cat - "$CYCLEGATE_FEEDBACK" > "$HOME/told"; cat "$HOME/told"
if [ ! -e {TEST} ] && grep -q Unsure "$HOME/told" && ! grep -q 'Make it two' "$HOME/told"; then
    echo '{json.dumps(QUESTION)}' > "$CYCLEGATE_REPORT"; exit
fi
if [ "$CYCLEGATE_ROLE" = reproduce ]; then echo "{FIXED}" > {TEST}; exit; fi
sed -i 's/^VALUE = 1/VALUE = 2/' src/a.py
for wish in $(grep -o 'WISH-[a-z]*' "$HOME/told" | sort -u); do
    grep -q $wish src/a.py || echo "# $wish" >> src/a.py
done
if grep -q WISH-weaken "$HOME/told"; then echo "! grep -q '= 1' src/a.py" > {TEST}; fi
if grep -q 'Add a package' "$HOME/told"; then echo six > src/requirements.txt; fi
echo '{json.dumps(ANSWER)}' > "$CYCLEGATE_REPORT"
"""


class Team:
    """`mate` is the only maintainer. `owner` is the login that the server uses."""

    def __init__(self, server, shop, folder, *, approve="review", more=""):
        self.server, self.shop, self.folder = server, shop, folder
        table = (
            f'[forge]\nremote = "origin"\nlog_remote = "origin"\npreset = "{shop.preset}"\n'
            f'label = "bug"\nmaintainers = ["Mate"]\napprove = "{approve}"\n{more}\n'
        )
        hire(server, AGENT, more=table + BACKLOG)
        server.git("remote", "add", "origin", shop.remote("owner"))
        server.git("push", "-q", "origin", "main")
        self.mate = self.clone("mate")

    def clone(self, name):
        self.server.git("clone", "-q", self.shop.remote("mate"), self.folder / name)
        clone = World(self.folder / name)
        clone.git("config", "user.name", name.title())
        clone.git("config", "user.email", f"{name}@example.com")
        return clone

    def tick(self, code=None):
        """Do what the schedule does. With `code`, assert that the run exits so."""
        self.server("sync")
        self.server("run", code=code)
        self.server("sync", "--push")

    def report(self, body="It should be 2."):
        """A stranger files an issue, and the maintainer labels it."""
        number = self.shop.file("stranger", "VALUE is 1", body)
        self.shop.label("mate", number)
        return number

    def publish(self):
        """Take issue 1 as far as an open pull request, and return its number."""
        self.report()
        self.tick()
        if self.status["pull_request"] is None:
            self.server.approve(ID)
            self.server("sync", "--push")
        return self.status["pull_request"]["number"]

    @property
    def status(self):
        return self.server.status(ID)

    def logged(self, step):
        return [event for event in self.server.events(ID) if event["step"] == step]

    def tip(self, branch=f"cycle/{ID}"):
        self.mate.git("fetch", "-q", "--prune")
        return self.mate.git("rev-parse", f"origin/{branch}")

    def published(self, path="src/a.py"):
        return self.mate.git("show", f"{self.tip()}:{path}")

    def push(self, branch, files, message="A teammate's change"):
        self.mate.git("switch", "-q", "--detach", self.tip(branch))
        commit = self.mate.commit(files, message)
        self.mate.git("push", "-q", "origin", f"HEAD:{branch}")
        return commit

    def audit(self, code=0):
        """Audit a fresh clone, and return the codes of what it finds."""
        self.server("sync", "--push")
        report = self.clone("auditor")("audit", "--json", code=code).json
        return {each["code"] for each in report["faults"] + report["notes"]}
