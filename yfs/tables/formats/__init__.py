"""Rows as bytes: a table's text, and the files that tables import and export."""
