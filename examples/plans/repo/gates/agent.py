"""Stands in for a coding agent. It knows the two jobs of this example, and no others."""

import json
import os
import sys
from pathlib import Path

# For each step of the feature: its title, a call with the result that it should give, and its code.
FEATURE = {
    "total": (
        "Add up a basket",
        "total([250, 750]), 1000",
        "def total(prices):\n    return sum(prices)\n",
    ),
    "discounted": (
        "Take a coupon off a basket",
        'discounted([250, 750], "TENOFF"), 900',
        "from shop.total import total\n\n\ndef discounted(prices, coupon):\n"
        '    return total(prices) * (90 if coupon == "TENOFF" else 100) // 100\n',
    ),
    "receipt": (
        "Print a receipt",
        'receipt([250], None), "Total: 2.50"',
        "from shop.discounted import discounted\nfrom shop.money import format_price\n\n\n"
        "def receipt(prices, coupon):\n"
        '    return f"Total: {format_price(discounted(prices, coupon))}"\n',
    ),
}
TEST = """\
import unittest

from shop.{name} import {name}


class Test(unittest.TestCase):
    def test_{name}(self):
        self.assertEqual({example})
"""


def plan_feature():
    under = None
    for name, (title, _, _) in FEATURE.items():
        goal = f"Add the function `{name}` in shop/{name}.py."
        yield {"id": name, "title": title, "goal": goal, "kind": "change", "on": under}
        under = name


def pages_of(batch):
    return sorted(Path("shop/pages").glob("*.py"))[batch * 10 - 10 : batch * 10]


def plan_migration():
    for batch in range(1, 7):
        yield {
            "id": str(batch),
            "title": f"Use format_price in pages {batch * 10 - 9} to {batch * 10}",
            "goal": "Replace `fmt` with `format_price` in these files.",
            "kind": "refactor",
            "allow": [str(page) for page in pages_of(batch)],
        }


role, step = os.environ["CYCLEGATE_ROLE"], os.environ["CYCLEGATE_CYCLE"].partition("-")[2]
if role == "plan":
    steps = plan_feature() if "basket" in sys.stdin.read() else plan_migration()
    print(json.dumps({"steps": list(steps)}))
elif role == "reproduce":
    Path(f"tests/test_{step}.py").write_text(TEST.format(name=step, example=FEATURE[step][1]))
elif step in FEATURE:
    Path(f"shop/{step}.py").write_text(FEATURE[step][2])
else:
    for page in pages_of(int(step)):
        page.write_text(page.read_text().replace("fmt", "format_price"))
