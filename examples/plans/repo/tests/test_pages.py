import importlib
import unittest


class Pages(unittest.TestCase):
    def test_every_page_shows_its_price(self):
        for number in range(1, 61):
            page = importlib.import_module(f"shop.pages.page_{number:02}")
            self.assertEqual(page.render(250), f"Page {number:02}: 2.50")
