"""Does the record hold? Claims, their evidence, and the pages that state them."""
