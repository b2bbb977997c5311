"""Reading and writing lines of text."""
