"""Tables coming in: files, column types, blocks of rows and splits."""
