"""Tables: schemas, row formats, and the kinds of table that interfaces reach rows through."""
