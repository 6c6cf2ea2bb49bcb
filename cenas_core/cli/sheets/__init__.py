"""Spreadsheets, saved as CSV.

`cenas add` takes a file through these steps: `table` finds the table in its text, `columns` says what each column
holds, `rows` and `numbers` read the cells, `matching` finds each row's trial (with `ids`, `compare` and `origins`),
`typos` looks for slips of the finger, and `add` records the rows. `export` writes sheets.
"""
