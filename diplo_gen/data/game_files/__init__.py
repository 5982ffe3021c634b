"""Game files in other projects' formats: reading, importing and exporting them."""
